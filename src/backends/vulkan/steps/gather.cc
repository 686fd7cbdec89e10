// Gathers of slices and of single elements.
#include "ops/movement/gather.h"

#include "backends/vulkan/steps/shader_parameters.h"
#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "ops/movement/by_element.h"
#include "ops/movement/common.h"

namespace ferrule::vulkan {
namespace {

/// A job for gather.comp.
struct Gathering {
  std::vector<Loop> nest;
  /// The data's axes [first, last) are chosen by indices.
  int first = 0;
  int last = 0;
};

Gathering gather_slices(const ops::Gather& op, const Shape& data, const Shape& indices) {
  const int axis = narrow(ops::movement::wrap_axis(op.axis, data.rank()));
  const int batch_axes = narrow(ops::movement::wrap_axis(op.batch_dims, indices.rank()));
  const int64_t picks = indices.product(batch_axes, indices.rank());
  return {{{data.product(0, batch_axes), data.product(batch_axes, data.rank()), picks},
           {data.product(batch_axes, axis), data.product(axis, data.rank()), 0},
           {picks, 0, 1},
           {data.product(axis + 1, data.rank()), 1, 0}},
          axis,
          axis + 1};
}

Gathering gather_nd(const Shape& data, const Shape& indices) {
  const int depth = narrow(indices.back());
  return {{{indices.element_count() / depth, 0, depth}, {data.product(depth, data.rank()), 1, 0}},
          0,
          depth};
}

Gathering gather_elements(const ops::GatherElements& op, const Shape& data, const Shape& indices) {
  const int axis = narrow(ops::movement::wrap_axis(op.axis, data.rank()));
  Gathering gathering{{}, axis, axis + 1};
  for (int i = 0; i < data.rank(); ++i) {
    gathering.nest.push_back({indices[i], i == axis ? 0 : data.strides()[i], indices.strides()[i]});
  }
  return gathering;
}

Refusal refuse_gather(const Candidate& candidate) {
  if (candidate.input(1).byte_size() == 0) return "it has an empty tensor";
  return host_format(candidate.output().dtype) ? std::nullopt : candidate.refuse_types();
}

std::string make_gather(StepBuilder& builder, const Node& node) {
  const Shape& data = builder.info(node.inputs[0]).shape;
  const Shape& indices = builder.info(node.inputs[1]).shape;
  const auto* slices = node.op.as<ops::Gather>();
  const auto* elements = node.op.as<ops::GatherElements>();
  const Gathering gathering = slices != nullptr     ? gather_slices(*slices, data, indices)
                              : elements != nullptr ? gather_elements(*elements, data, indices)
                                                    : gather_nd(data, indices);
  const Operand from = builder.input(node.inputs[0]);
  const int words = from.format == kLong ? 2 : 1;
  GatherParameters p{.loops = loops_of(gathering.nest), .wraps = flag(elements != nullptr)};
  if (words == 2) p.loops = in_words(p.loops, /*b_has_indices=*/true);
  for (int axis = gathering.first; axis < gathering.last; ++axis) {
    p.indexed.axes[p.indexed.rank++] = {narrow(data[axis]), words * narrow(data.strides()[axis])};
  }
  const bool aligned = elements == nullptr && words == 1 && gathering.last < data.rank() &&
                       builder.has_whole_quads(node.inputs[0]);
  builder.dispatch({{"gather"},
                    {flag(aligned)},
                    {builder.output(node.outputs[0]), from, builder.input(node.inputs[1]),
                     builder.fault(elements != nullptr ? ops::kBadElementIndex : ops::kBadIndex)},
                    parameter_bytes(p),
                    groups_for(divide_up(p.loops.count, 4)),
                    aligned ? 2 : 8});
  return "gather";
}

}  // namespace

const StepMaker kGathers = {
    [](const Op& op) { return op.is<ops::Gather, ops::GatherNd, ops::GatherElements>(); },
    refuse_gather, make_gather};

}  // namespace ferrule::vulkan
