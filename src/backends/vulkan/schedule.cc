#include "backends/vulkan/schedule.h"

#include <algorithm>
#include <span>
#include <utility>

#include "backends/vulkan/device/constants.h"
#include "base/arithmetic.h"

namespace ferrule::vulkan {
namespace {

/// What the launches since the last barrier read and write.
class Hazards {
 public:
  /// Records the accesses of `launch`, and returns whether it needs a barrier before it.
  bool admit(const Launch& launch) {
    if (launch.groups == 0) return false;
    const Place& result = launch.bindings[0].place;
    std::vector<Place> inputs;
    for (const Binding& input : std::span(launch.bindings).subspan(1)) {
      if (input.constants == VK_NULL_HANDLE) inputs.push_back(input.place);
    }
    const bool waits =
        overlaps(written_, result) || overlaps(read_, result) ||
        std::ranges::any_of(inputs, [&](const Place& input) { return overlaps(written_, input); });
    if (waits) *this = {};
    written_.push_back(result);
    read_.insert(read_.end(), inputs.begin(), inputs.end());
    return waits;
  }

 private:
  static bool overlaps(const std::vector<Place>& places, const Place& a) {
    return std::ranges::any_of(places, [&](const Place& b) {
      return a.region == b.region && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
    });
  }

  std::vector<Place> read_;
  std::vector<Place> written_;
};

Binding bind_input(const Operand& operand, const Layout& layout) {
  if (const Constant* constant = operand.constant.get()) {
    return {constant->buffer->handle(),
            {.offset = constant->offset, .size = constant->size, .format = operand.format}};
  }
  Place place = layout.places.at(operand.value);
  if (place.format == kRoundedWord) place.format = kWord;
  return {.place = place};
}

Launch make_launch(const Dispatch& dispatch, const Layout& layout, const Binding& parameters,
                   Pipelines& pipelines) {
  Launch launch;
  // A slot that the shader does not use must still hold something.
  launch.bindings.fill(parameters);
  launch.bindings[0] = {.place = layout.places.at(dispatch.operands[0].value)};
  Variant variant{dispatch.shader, {launch.bindings[0].place.format}};
  for (size_t i = 1; i < kTensorBindings; ++i) {
    const Operand& operand = dispatch.operands[i];
    if (operand.constant || operand.is_computed()) launch.bindings[i] = bind_input(operand, layout);
    variant.constants.push_back(launch.bindings[i].place.format);
  }
  std::ranges::copy(dispatch.options, std::back_inserter(variant.constants));
  variant.shader.halves &= variant.constants[1] == kHalf && variant.constants[2] == kHalf;
  launch.pipeline = pipelines.get(variant);
  launch.groups = dispatch.groups;
  // A quad from memory takes about as long as 16 multiply-accumulates.
  launch.work_per_group = dispatch.turns * 16 * kGroupSize;
  return launch;
}

}  // namespace

Schedule::Schedule(std::shared_ptr<Pipelines> shared, Batch given)
    : pipelines(std::move(shared)),
      batch(std::move(given)),
      layout(lay_out(batch, pipelines->device().adapter().gpu.unified_memory)) {
  std::vector<const Dispatch*> dispatches;
  std::vector<Place> places;
  std::vector<std::byte> parameter_data;
  for (const auto& part : batch.parts) {
    for (const Dispatch& dispatch : part->dispatches) {
      dispatches.push_back(&dispatch);
      places.push_back({.offset = parameter_data.size(), .size = dispatch.parameters.size()});
      parameter_data.insert(parameter_data.end(), dispatch.parameters.begin(),
                            dispatch.parameters.end());
      parameter_data.resize(round_up(parameter_data.size(), kBindingAlignment));
    }
  }
  parameters =
      std::make_unique<Buffer>(pipelines->device(), parameter_data.size(), Buffer::Use::constants);
  parameters->write(0, parameter_data);

  Hazards hazards;
  for (size_t i = 0; i < dispatches.size(); ++i) {
    launches.push_back(
        make_launch(*dispatches[i], layout, {parameters->handle(), places[i]}, *pipelines));
    launches.back().waits = hazards.admit(launches.back());
  }
  pipelines->save();
}

}  // namespace ferrule::vulkan
