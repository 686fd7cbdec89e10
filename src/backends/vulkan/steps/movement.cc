// Operators that only move values, each as one or more strided copies.
#include <algorithm>
#include <cstring>

#include "backends/vulkan/steps/copy.h"
#include "backends/vulkan/steps/step_maker.h"
#include "graph/node_operands.h"
#include "graph/run_node.h"
#include "ops/core/broadcast.h"
#include "ops/movement/blocks.h"
#include "ops/movement/common.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/reverse.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace ferrule::vulkan {
namespace {

using ops::movement::wrap_axis;

/// How the elements of the output, in order, are found in the first input.
struct Walk {
  std::vector<Loop> nest;
  int64_t start = 0;
  int32_t padding = 0;
  int outside = kPadding;
};

/// The whole of a tensor, in order.
Walk walk_all(const Shape& shape) {
  Walk walk;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    walk.nest.push_back({shape[axis], shape.strides()[axis]});
  }
  return walk;
}

/// Nothing when the slice's bounds are invalid. The node then falls back, so that the run reports
/// the error.
std::optional<ops::SliceRegion> slice_region(const Graph& graph, const Node& node) {
  std::vector<const std::byte*> data(node.inputs.size());
  std::vector<ConstantValue> values(data.size());
  for (size_t i = 1; i < data.size(); ++i) {
    values[i] = constant_input(graph, node, i);
    if (values[i]) data[i] = values[i]->bytes().data();
  }
  const NodeOperands operands(graph, node);
  const EvalContext context{operands.view(), data};
  ops::SliceRegion region;
  const Status status = node.op.is<ops::Slice>()
                            ? node.op.get<ops::Slice>().resolve(context, region)
                            : node.op.get<ops::StridedSlice>().resolve(context, region);
  return status.ok() ? std::optional(region) : std::nullopt;
}

Walk walk_slice(const Shape& shape, const ops::SliceRegion& region) {
  Walk walk = walk_all(shape);
  for (size_t axis = 0; axis < walk.nest.size(); ++axis) {
    Loop& loop = walk.nest[axis];
    const auto& [begin, step, count] = region[axis];
    walk.start += begin * loop.a_stride;
    loop = {count, count > 1 ? step * loop.a_stride : 0};
  }
  return walk;
}

Walk walk_pad(const Graph& graph, const Node& node) {
  Walk walk = walk_all(graph.info(node.inputs[0]).shape);
  const std::vector<int64_t> amounts = constant_integers(graph, node, 1);
  for (size_t axis = 0; axis < walk.nest.size(); ++axis) {
    Loop& loop = walk.nest[axis];
    loop.before = amounts[2 * axis];
    loop.after = amounts[2 * axis + 1];
    loop.dimension += loop.before + loop.after;
  }
  if (const auto* mirror = node.op.as<ops::MirrorPad>()) {
    walk.outside = mirror->repeats_edge ? kReflectionWithEdge : kReflection;
  }
  walk.padding = graph.info(node.outputs[0]).quantization.zero_point();
  if (const auto value = constant_input(graph, node, 2)) {
    std::memcpy(&walk.padding, value->bytes().data(), dtype_size(value->dtype()));
  }
  return walk;
}

Walk walk_blocks(const ops::SpaceToDepth& op, const Shape& from, const Shape& to) {
  const Shape& deep = op.inverse ? from : to;
  const int64_t width = deep[2];
  const int64_t depth = deep[3];
  const int64_t run = depth / op.block;  // One row of a square.
  const Loop lines{deep[0] * deep[1], width * depth};
  if (op.inverse) return {{lines, {op.block, run}, {width, depth}, {run, 1}}};
  return {{lines, {width, run}, {op.block, width * run}, {run, 1}}};
}

/// For the operators that rearrange, repeat or reverse whole axes.
Walk walk_axes(const Graph& graph, const Node& node) {
  const Shape& from = graph.info(node.inputs[0]).shape;
  const Shape& to = graph.info(node.outputs[0]).shape;
  const Index strides = from.strides();
  Walk walk;
  if (node.op.is<ops::Transpose>()) {
    for (const int64_t entry : constant_integers(graph, node, 1)) {
      const auto axis = static_cast<int>(wrap_axis(entry, from.rank()));
      walk.nest.push_back({from[axis], strides[axis]});
    }
  } else if (node.op.is<ops::Tile>()) {
    for (int axis = 0; axis < from.rank(); ++axis) {
      walk.nest.push_back({to[axis] / from[axis], 0});
      walk.nest.push_back({from[axis], strides[axis]});
    }
  } else if (node.op.is<ops::BroadcastTo>()) {
    const Index repeating = ops::broadcast_strides(from.extents(), to.rank());
    for (int axis = 0; axis < to.rank(); ++axis) walk.nest.push_back({to[axis], repeating[axis]});
  } else {
    walk = walk_all(from);
    for (const int64_t entry : constant_integers(graph, node, 1)) {
      Loop& loop = walk.nest[wrap_axis(entry, from.rank())];
      walk.start += (loop.dimension - 1) * loop.a_stride;
      loop.a_stride = -loop.a_stride;
    }
  }
  return walk;
}

bool is_reshape(const Op& op) { return op.is<ops::Reshape, ops::Squeeze, ops::ExpandDims>(); }
bool is_slice(const Op& op) { return op.is<ops::Slice, ops::StridedSlice>(); }

Walk walk_of(const Graph& graph, const Node& node) {
  const Shape& from = graph.info(node.inputs[0]).shape;
  if (is_reshape(node.op)) return walk_all(from);
  if (is_slice(node.op)) {
    return walk_slice(from, slice_region(graph, node).value_or(ops::SliceRegion{}));
  }
  if (node.op.is<ops::Pad, ops::MirrorPad>()) return walk_pad(graph, node);
  if (const auto* op = node.op.as<ops::SpaceToDepth>()) {
    return walk_blocks(*op, from, graph.info(node.outputs[0]).shape);
  }
  return walk_axes(graph, node);
}

std::string make_concat(StepBuilder& builder, const Node& node) {
  const Shape& shape = builder.info(node.outputs[0]).shape;
  const int64_t axis = wrap_axis(node.op.get<ops::Concat>().axis, shape.rank());
  const int64_t rows = shape.product(0, narrow(axis));
  const Operand whole = builder.output(node.outputs[0]);
  int64_t start = 0;
  for (const TensorId id : node.inputs) {
    if (builder.info(id).shape.element_count() == 0) continue;
    const Operand part = builder.input(id);
    const int64_t length = part.elements / rows;
    dispatch_copy(builder, whole, part,
                  loops_of({{rows, length, whole.elements / rows}, {length, 1, 1}}, 0, start));
    start += length;
  }
  return "concat";
}

std::string make_split(StepBuilder& builder, const Node& node) {
  const Shape& shape = builder.info(node.inputs[0]).shape;
  const int64_t axis = constant_input(builder.graph(), node, 1)
                           ? constant_integers(builder.graph(), node, 1)[0]
                           : node.op.get<ops::Split>().axis;
  const int64_t rows = shape.product(0, narrow(wrap_axis(axis, shape.rank())));
  const Operand whole = builder.input(node.inputs[0]);
  int64_t start = 0;
  for (const TensorId id : node.outputs) {
    const Operand part = builder.output(id);
    const int64_t length = part.elements / rows;
    dispatch_copy(builder, part, whole,
                  loops_of({{rows, whole.elements / rows, length}, {length, 1, 1}}, start));
    start += length;
  }
  return "split";
}

/// Fills the result with the value between the elements, and then puts those in their places.
std::string make_dilation(StepBuilder& builder, const Node& node) {
  const Operand result = builder.output(node.outputs[0]);
  dispatch_copy(builder, result, builder.input(node.inputs[2]),
                loops_of({{result.elements, 0, 1}}));
  const std::vector<int64_t> distances = constant_integers(builder.graph(), node, 1);
  const Index strides = builder.info(node.outputs[0]).shape.strides();
  std::vector<Loop> nest = walk_all(builder.info(node.inputs[0]).shape).nest;
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (nest[axis].dimension > 1) nest[axis].b_stride = distances[axis] * strides[axis];
  }
  dispatch_copy(builder, result, builder.input(node.inputs[0]), loops_of(nest));
  return "dilate";
}

bool is_movement(const Op& op) {
  return is_reshape(op) || is_slice(op) ||
         op.is<ops::Concat, ops::Split, ops::Pad, ops::MirrorPad, ops::Transpose, ops::Tile,
               ops::BroadcastTo, ops::Reverse, ops::SpaceToDepth, ops::Dilate>();
}

Refusal refuse_movement(const Candidate& candidate) {
  if (!host_format(candidate.output().dtype)) return candidate.refuse_types();
  if (candidate.node.op.is<ops::Concat>()) {
    for (size_t i = 0; i < candidate.node.inputs.size(); ++i) {
      if (candidate.input(i).quantization != candidate.output().quantization) {
        return "it rescales its inputs";
      }
    }
    return std::nullopt;
  }
  if (is_reshape(candidate.node.op)) return std::nullopt;
  if (candidate.node.op.is<ops::Pad>() && candidate.output().dtype == DType::int64) {
    return candidate.refuse_types();
  }
  if (!candidate.has_constants_from(1)) {
    return "the positions that it reads are known only at run time";
  }
  if (is_slice(candidate.node.op) && !slice_region(candidate.graph, candidate.node)) {
    return "its bounds lie outside its input";
  }
  return std::nullopt;
}

std::string make_movement(StepBuilder& builder, const Node& node) {
  if (node.op.is<ops::Concat>()) return make_concat(builder, node);
  if (node.op.is<ops::Dilate>()) return make_dilation(builder, node);
  if (node.op.is<ops::Split>()) return make_split(builder, node);
  if (is_reshape(node.op) && is_computed(builder.graph(), node.inputs[0])) {
    builder.alias(node.inputs[0], node.outputs[0]);
    return "reshape";
  }
  const Walk walk = walk_of(builder.graph(), node);
  dispatch_copy(builder, builder.output(node.outputs[0]), builder.input(node.inputs[0]),
                loops_of(with_row_major_output(walk.nest), walk.start, 0, walk.outside),
                walk.padding);
  return "copy";
}

}  // namespace

const StepMaker kMovements = {is_movement, refuse_movement, make_movement};

}  // namespace ferrule::vulkan
