// Resizing to the nearest pixel, for any element type.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::cpu {
namespace {

/// `Size` is a size_t, or a constant that turns memcpy into one move.
template <typename Size>
void pick_pixels(const std::byte* row, std::span<const size_t> offsets, Size size,
                 std::byte* to) noexcept {
  for (const size_t offset : offsets) {
    std::memcpy(to, row + offset, size);
    to += size;
  }
}

class NearestKernel final : public Kernel {
 public:
  NearestKernel(const Target& target, const Shapes& shapes, const Node& node) {
    const auto& resize = node.op.get<ops::ResizeImage>();
    const Shape input = shapes[node.inputs[0]];
    const Shape output = shapes[node.outputs[0]];
    y_ = resize.axis(input, output, 1);
    x_ = resize.axis(input, output, 2);
    rows_ = static_cast<size_t>(output.product(0, 2));
    const size_t bytes = shapes.byte_size(node.outputs[0]);
    pixel_bytes_ = bytes / rows_ / static_cast<size_t>(x_.output);
    tasks_ = std::min(rows_, task_count(static_cast<double>(bytes) / 8, target.workers()));
  }

  ScratchSize scratch() const noexcept override {
    return {.shared = static_cast<size_t>(x_.output) * sizeof(size_t)};
  }

  Status run(const StepContext& context) const noexcept override {
    const std::span offsets(reinterpret_cast<size_t*>(context.shared_scratch),
                            static_cast<size_t>(x_.output));
    for (int64_t x = 0; x < x_.output; ++x) {
      offsets[static_cast<size_t>(x)] = static_cast<size_t>(x_.nearest(x)) * pixel_bytes_;
    }
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int /*worker*/) {
      copy_rows(context, offsets, part_of(rows_, tasks_, task));
    });
    return {};
  }

 private:
  void copy_rows(const StepContext& context, std::span<const size_t> offsets,
                 IndexRange rows) const noexcept {
    const size_t row_bytes = offsets.size() * pixel_bytes_;
    const std::byte* previous = nullptr;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const auto y = static_cast<int64_t>(row);
      const int64_t line = y / y_.output * y_.input + y_.nearest(y % y_.output);
      const std::byte* const from =
          context.inputs[0] + static_cast<size_t>(line * x_.input) * pixel_bytes_;
      std::byte* const to = context.outputs[0] + row * row_bytes;
      if (from == previous) {
        std::memcpy(to, to - row_bytes, row_bytes);
      } else if (pixel_bytes_ == 1) {
        pick_pixels(from, offsets, std::integral_constant<size_t, 1>{}, to);
      } else if (pixel_bytes_ == 4) {
        pick_pixels(from, offsets, std::integral_constant<size_t, 4>{}, to);
      } else {
        pick_pixels(from, offsets, pixel_bytes_, to);
      }
      previous = from;
    }
  }

  ops::AxisMapping y_{};
  ops::AxisMapping x_{};
  size_t rows_ = 0;
  size_t pixel_bytes_ = 0;
  size_t tasks_ = 1;
};

bool covers_nearest(const Graph& /*graph*/, const Node& node) {
  const auto* resize = node.op.as<ops::ResizeImage>();
  return resize != nullptr && resize->kind == ops::ResizeKind::nearest;
}

Step make_nearest_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "nearest", .inputs = {builder.node(id).inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<NearestKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker nearest_step = {.covers = covers_nearest, .make = make_nearest_step};

}  // namespace ferrule::cpu
