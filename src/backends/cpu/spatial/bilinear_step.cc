// Bilinear resizing in two passes. An input row is stretched once and kept while output rows need
// it, so an output element costs one blend of two contiguous rows, however few the channels are.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/core/scaling.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "base/fail.h"
#include "kernels/elementwise/convert.h"
#include "kernels/spatial/resize.h"
#include "ops/spatial/resize_image.h"

namespace ferrule::cpu {
namespace {

/// The sources of each output position, `step` apart. The weights of int8 images are whole numbers.
std::vector<kernels::Blend> make_blends(const ops::AxisMapping& axis, size_t step,
                                        bool fixed_point) {
  std::vector<kernels::Blend> blends;
  blends.reserve(static_cast<size_t>(axis.output));
  const auto add = [&](const auto& neighbours, float one) {
    const auto weight = static_cast<float>(neighbours.upper_weight);
    blends.push_back({static_cast<size_t>(neighbours.lower) * step,
                      static_cast<size_t>(neighbours.upper) * step, one - weight, weight});
  };
  for (int64_t position = 0; position < axis.output; ++position) {
    if (fixed_point) {
      add(axis.fixed_neighbours(position), ops::AxisMapping::kFixedOne);
    } else {
      add(axis.neighbours(position), 1);
    }
  }
  return blends;
}

class BilinearKernel final : public Kernel {
 public:
  BilinearKernel(const Target& target, const Shapes& shapes, const Node& node)
      : BilinearKernel(target, {shapes.graph().info(node.inputs[0]).dtype, shapes[node.inputs[0]]},
                       shapes[node.outputs[0]], node.op.get<ops::ResizeImage>()) {}
  BilinearKernel(const Target& target, const TensorInfo& input, const Shape& output,
                 const ops::ResizeImage& resize)
      : kernels_(target.kernels<kernels::ResizeKernels>()),
        convert_(target.kernels<kernels::ConvertKernels>()),
        is_int8_(input.dtype == DType::int8),
        is_uint8_(input.dtype == DType::uint8),
        channels_(static_cast<size_t>(output[3])),
        input_height_(static_cast<size_t>(input.shape[1])),
        input_row_length_(static_cast<size_t>(input.shape.product(2, 4))),
        output_rows_(static_cast<size_t>(output.product(0, 2))),
        rows_(make_blends(resize.axis(input.shape, output, 1), 1, is_int8_)),
        columns_(
            make_blends(resize.axis(input.shape, output, 2), channels_ * sizeof(float), is_int8_)),
        tasks_(std::min(output_rows_, task_count(static_cast<double>(output.element_count()) / 2,
                                                 target.workers()))) {
    if (is_uint8_) {
      for (size_t& offset : float_rows_at_)
        offset = scratch_.reserve(input_row_length_ * sizeof(float));
      third_row_at_ = scratch_.reserve(columns_.size() * channels_ * sizeof(int32_t));
      return;
    }
    for (size_t& offset : float_rows_at_) {
      offset = scratch_.reserve(columns_.size() * channels_ * sizeof(float));
    }
    if (is_int8_) third_row_at_ = scratch_.reserve(input_row_length_ * sizeof(float));
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(output_rows_, tasks_, task);
      is_uint8_ ? resize_in_one_pass(context, rows, context.scratch(worker))
                : resize_rows(context, rows, context.scratch(worker));
    });
    return {};
  }

 private:
  void resize_in_one_pass(const StepContext& context, IndexRange rows,
                          std::byte* scratch) const noexcept {
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const kernels::Blend& blend = rows_[row % rows_.size()];
      const std::byte* image =
          context.inputs[0] + row / rows_.size() * input_height_ * input_row_length_;
      const auto weighted = [&](size_t slot, size_t input_row, float weight) {
        std::byte* const floats = scratch + float_rows_at_[slot];
        convert_.dequantize(image + input_row * input_row_length_, floats, input_row_length_,
                            {.scale = weight});
        return floats;
      };
      kernels_.blend_corners_u8(weighted(0, blend.first, blend.first_weight),
                                weighted(1, blend.second, blend.second_weight), columns_.data(),
                                columns_.size(), channels_,
                                reinterpret_cast<int32_t*>(scratch + third_row_at_),
                                context.outputs[0] + row * columns_.size() * channels_);
    }
  }

  void resize_rows(const StepContext& context, IndexRange rows, std::byte* scratch) const noexcept {
    // The two sources of an output row are equal or neighbours, so their parity gives each a slot.
    std::array<size_t, 2> held = {SIZE_MAX, SIZE_MAX};
    const auto stretched = [&](size_t input_row) {
      auto* slot = reinterpret_cast<float*>(scratch + float_rows_at_[input_row % 2]);
      if (std::exchange(held[input_row % 2], input_row) != input_row) {
        kernels_.blend_pixels(float_row(context, input_row, scratch), columns_.data(),
                              columns_.size(), channels_, slot);
      }
      return slot;
    };
    const size_t length = columns_.size() * channels_;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const kernels::Blend& blend = rows_[row % rows_.size()];
      const size_t top = row / rows_.size() * input_height_;
      (is_int8_ ? kernels_.blend_rows_i8 : kernels_.blend_rows_f32)(
          stretched(top + blend.first), stretched(top + blend.second), blend, length,
          context.outputs[0] + row * length * (is_int8_ ? 1 : sizeof(float)));
    }
  }

  const std::byte* float_row(const StepContext& context, size_t row, std::byte* scratch) const {
    if (!is_int8_) return context.inputs[0] + row * input_row_length_ * sizeof(float);
    convert_.widen_to_f32({.input = context.inputs[0] + row * input_row_length_,
                           .output = scratch + third_row_at_,
                           .rows = 1,
                           .count = input_row_length_,
                           .byte_format = byte_input({DType::int8})});
    return scratch + third_row_at_;
  }

  const kernels::ResizeKernels& kernels_;
  const kernels::ConvertKernels& convert_;
  bool is_int8_;
  bool is_uint8_;
  size_t channels_;
  size_t input_height_;
  size_t input_row_length_;
  size_t output_rows_;
  std::vector<kernels::Blend> rows_;
  std::vector<kernels::Blend> columns_;
  size_t tasks_;
  ScratchLayout scratch_;
  /// Two rows of floats, and one more row for 8-bit images.
  std::array<size_t, 2> float_rows_at_{};
  size_t third_row_at_ = 0;
};

bool covers_bilinear(const Graph& /*graph*/, const Node& node) {
  const auto* resize = node.op.as<ops::ResizeImage>();
  return resize != nullptr && resize->kind == ops::ResizeKind::bilinear;
}

Refusal refuse_bilinear(const Graph& graph, const Node& node) {
  // The kernel's tables can be larger than the result, and are allocated before the memory limit is
  // checked.
  constexpr int64_t kLongestSide = 1 << 16;
  const Dims result = graph.dims(node.outputs[0]);
  if (guard_less(kLongestSide, max(result[1], result[2]))) {
    return fmt::format("it resizes to at most {} pixels a side", kLongestSide);
  }
  const TensorInfo& image = graph.info(node.inputs[0]);
  if (image.dtype == DType::float32 || is_bytes(image)) return {};
  return fmt::format("it has no bilinear resize for {}", to_string(image.dtype));
}

Step make_bilinear_step(StepBuilder& builder, NodeId id) {
  Step step{.name = "bilinear", .inputs = {builder.node(id).inputs[0]}};
  step.outputs = {builder.claim(step, id)};
  builder.finish<BilinearKernel>(step, std::cref(builder.node(id)));
  return step;
}

}  // namespace

extern const StepMaker bilinear_step = {
    .covers = covers_bilinear, .refuse = refuse_bilinear, .make = make_bilinear_step};

}  // namespace ferrule::cpu
