// Operators that move or pick values, or make them from shapes.
#include <array>

#include "formats/tflite/source.h"
#include "ops/detection/nms.h"
#include "ops/movement/blocks.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/generate.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/scatter.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/search.h"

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
  if (source.node.inputs.size() != 2 || !source.input(0) || !source.input(1)) {
    fail(ErrorCode::invalid_model, "it takes an axis and the data");
  }
  std::swap(source.node.inputs[0], source.node.inputs[1]);
  return ops::Split{};
}

Op split_by_sizes(const Source& source) {
  source.expect_count(source.options<fb::SplitSizes>().count, source.node.outputs.size());
  if (!source.input(1) || !source.input(2)) {
    fail(ErrorCode::invalid_model, "it takes the data, the sizes and an axis");
  }
  std::swap(source.node.inputs[1], source.node.inputs[2]);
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
  std::vector<int64_t> dimensions = source.integers(options ? options->shape() : nullptr);
  if (dimensions == std::vector<int64_t>{0}) dimensions.clear();  // Older files' scalar shape.
  return ops::Reshape{std::move(dimensions)};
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

Op depth_to_space(const Source& source) {
  return ops::SpaceToDepth{.block = source.options<fb::DepthToSpace>().block, .inverse = true};
}

Op space_to_depth(const Source& source) {
  return ops::SpaceToDepth{source.options<fb::SpaceToDepth>().block};
}

Op mirror_pad(const Source& source) {
  const int mode = source.options<fb::MirrorPad>().repeats_edge;
  if (mode != 0 && mode != 1) {
    fail(ErrorCode::unsupported, "its mode, number {}, is neither REFLECT nor SYMMETRIC", mode);
  }
  return ops::MirrorPad{mode == 1};
}

Op one_hot(const Source& source) { return ops::OneHot{source.options<fb::OneHot>().axis}; }

Op reverse_sequence(const Source& source) {
  const auto options = source.options<fb::ReverseSequence>();
  return ops::ReverseSequence{options.sequence_axis, options.batch_axis};
}

constexpr std::array kMovementOperators = {
    LoweringRule{"BATCH_TO_SPACE_ND", 4, plain<ops::SpaceToBatch, /*inverse=*/true>},
    LoweringRule{"BITCAST", 1, plain<ops::Bitcast>},
    LoweringRule{"BROADCAST_ARGS", 1, plain<ops::BroadcastShapes>},
    LoweringRule{"BROADCAST_TO", 4, plain<ops::BroadcastTo>},
    LoweringRule{"CONCATENATION", 7, concatenation},
    LoweringRule{"DEPTH_TO_SPACE", 2, depth_to_space},
    LoweringRule{"DILATE", 1, plain<ops::Dilate>},
    LoweringRule{"DYNAMIC_UPDATE_SLICE", 6, plain<ops::UpdateSlice>},
    LoweringRule{"EXPAND_DIMS", 1, plain<ops::ExpandDims>},
    LoweringRule{"FILL", 5, plain<ops::Fill>},
    LoweringRule{"GATHER", 8, gather},
    LoweringRule{"GATHER_ND", 6, plain<ops::GatherNd>},
    LoweringRule{"HASHTABLE_LOOKUP", 1, plain<ops::TableLookup>},
    LoweringRule{"MATRIX_DIAG", 1, plain<ops::Diagonal>},
    LoweringRule{"MATRIX_SET_DIAG", 1, plain<ops::SetDiagonal>},
    LoweringRule{"MIRROR_PAD", 3, mirror_pad},
    LoweringRule{"NON_MAX_SUPPRESSION_V4", 1, plain<ops::Nms>},
    LoweringRule{"NON_MAX_SUPPRESSION_V5", 1, plain<ops::Nms, /*soft=*/true>},
    LoweringRule{"ONE_HOT", 1, one_hot},
    LoweringRule{"PACK", 5, pack},
    LoweringRule{"PAD", 6, plain<ops::Pad>},
    LoweringRule{"PADV2", 6, plain<ops::Pad>},
    LoweringRule{"RANGE", 2, plain<ops::Progression>},
    LoweringRule{"RANK", 1, plain<ops::ShapeOf, /*rank_only=*/true>},
    LoweringRule{"RESHAPE", 1, reshape},
    LoweringRule{"REVERSE_SEQUENCE", 1, reverse_sequence},
    LoweringRule{"REVERSE_V2", 4, plain<ops::Reverse>},
    LoweringRule{"SCATTER_ND", 1, plain<ops::ScatterNd>},
    LoweringRule{"SHAPE", 1, plain<ops::ShapeOf>},
    LoweringRule{"SLICE", 8, plain<ops::Slice>},
    LoweringRule{"SPACE_TO_BATCH_ND", 4, plain<ops::SpaceToBatch>},
    LoweringRule{"SPACE_TO_DEPTH", 2, space_to_depth},
    // Its one option promises sorted indices. As in LiteRT, any order is accepted.
    LoweringRule{"SPARSE_TO_DENSE", 3, plain<ops::SparseToDense>},
    LoweringRule{"SPLIT", 5, split},
    LoweringRule{"SPLIT_V", 3, split_by_sizes},
    LoweringRule{"SQUEEZE", 2, squeeze},
    LoweringRule{"STRIDED_SLICE", 8, strided_slice},
    LoweringRule{"TILE", 3, plain<ops::Tile>},
    LoweringRule{"TOPK_V2", 3, plain<ops::TopK>},
    LoweringRule{"TRANSPOSE", 9, plain<ops::Transpose>},
    LoweringRule{"UNIQUE", 1, plain<ops::Unique>},
    LoweringRule{"UNPACK", 6, unpack},
    LoweringRule{"WHERE", 2, plain<ops::NonZero>},
    LoweringRule{"ZEROS_LIKE", 1, plain<ops::ZerosLike>},
};

}  // namespace

std::span<const LoweringRule> movement_operators() { return kMovementOperators; }

}  // namespace ferrule::tflite
