// Operators that move values, or make them from shapes.
#include <array>

#include "formats/tflite/source.h"
#include "ops/concat.h"
#include "ops/gather.h"
#include "ops/pad.h"
#include "ops/reshape.h"
#include "ops/slice.h"
#include "ops/transpose.h"

namespace ferrule::tflite {
namespace {

Op concatenation(const Source& source) {
  const auto options = source.options<fb::Concat>();
  if (options.activation != fb::Activation::none) {
    fail(ErrorCode::unsupported, "it has a fused activation, which LiteRT also refuses");
  }
  return ops::Concat{options.axis};
}

Op pack(const Source& source) {
  const auto options = source.options<fb::Stack>();
  source.expect_count(options.count, source.node.inputs.size());
  return ops::Concat{.axis = options.axis, .new_axis = true};
}

Op unpack(const Source& source) {
  const auto options = source.options<fb::Unstack>();
  source.expect_count(options.count, source.node.outputs.size());
  if (source.node.inputs.size() != 1) fail(ErrorCode::invalid_model, "it takes one input");
  return ops::Split{.axis = options.axis, .drop_axis = true};
}

Op split(const Source& source) {
  source.expect_count(source.options<fb::Split>().count, source.node.outputs.size());
  if (!source.input(0) || !source.input(1)) {
    fail(ErrorCode::invalid_model, "it takes an axis and the data");
  }
  std::swap(source.node.inputs[0], source.node.inputs[1]);
  return ops::Split{};
}

Op gather(const Source& source) {
  const auto options = source.options<fb::Gather>();
  return ops::Gather{options.axis, options.batch_dims};
}

Op reshape(const Source& source) {
  if (const TensorInfo* shape = source.input(1); shape && shape->dtype == DType::int32) {
    // A computed tensor that is declared without axes has a rank that the converter did not know.
    const bool computed = source.graph.tensor(source.node.inputs[1]).constant == nullptr;
    if (shape->shape.rank() == 1 || (shape->shape.rank() == 0 && computed)) return ops::Reshape{};
  }

  // Older files have the shape in the options, beside a second input that is absent or useless.
  if (source.node.inputs.size() == 2) source.node.inputs.pop_back();
  const auto* options = source.table<fb::Reshape>();
  std::vector<int64_t> extents = source.integers(options ? options->shape() : nullptr);
  if (extents == std::vector<int64_t>{0}) extents.clear();  // Their way to ask for a scalar.
  return ops::Reshape{std::move(extents)};
}

Op squeeze(const Source& source) {
  const auto* options = source.table<fb::Squeeze>();
  return ops::Squeeze{source.integers(options ? options->axes() : nullptr)};
}

Op strided_slice(const Source& source) {
  const auto options = source.options<fb::StridedSlice>();
  return ops::StridedSlice{options.begin_mask,    options.end_mask,         options.ellipsis_mask,
                           options.new_axis_mask, options.shrink_axis_mask, options.end_is_offset};
}

constexpr std::array kOperators = {
    Translation{"CONCATENATION", 7, concatenation},
    Translation{"EXPAND_DIMS", 1, plain<ops::ExpandDims>},
    Translation{"GATHER", 8, gather},
    Translation{"GATHER_ND", 6, plain<ops::GatherNd>},
    Translation{"PACK", 5, pack},
    Translation{"PAD", 6, plain<ops::Pad>},
    Translation{"PADV2", 6, plain<ops::Pad>},
    Translation{"RESHAPE", 1, reshape},
    Translation{"SHAPE", 1, plain<ops::ShapeOf>},
    Translation{"SLICE", 8, plain<ops::Slice>},
    Translation{"SPLIT", 5, split},
    Translation{"SQUEEZE", 2, squeeze},
    Translation{"STRIDED_SLICE", 8, strided_slice},
    Translation{"TRANSPOSE", 9, plain<ops::Transpose>},
    Translation{"UNPACK", 6, unpack},
};

}  // namespace

std::span<const Translation> movement_operators() { return kOperators; }

}  // namespace ferrule::tflite
