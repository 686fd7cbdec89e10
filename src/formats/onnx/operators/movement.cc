// Operators that reorder, join, slice and pad.
#include <algorithm>
#include <array>
#include <utility>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/axes.h"
#include "formats/onnx/source.h"
#include "ops/movement/blocks.h"
#include "ops/movement/pad.h"
#include "ops/movement/reverse.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Terms permute(Source& node) {
  const Term x = node.input(0);
  if (node.has("perm")) return transpose(x, node.integers("perm"));
  std::vector<int64_t> order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

Terms concatenate(Source& node) {
  std::vector<Term> parts = node.inputs();
  // PyTorch lets an empty list be joined to a tensor of any rank.
  const auto is_void = [](Term part) { return part.fixed_shape() == Shape{0}; };
  if (!std::ranges::all_of(parts, is_void)) std::erase_if(parts, is_void);
  return concat(parts, node.integer("axis"));
}

Terms split_axis(Source& node) {
  const Term x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const size_t count = node.output_count();
  if (const Term sizes = node.list("split", 1); sizes && sizes.fixed_dimension(0) != 0) {
    node.ignore("num_outputs");
    return split(x, axis, count, {sizes});
  }
  if (!node.has("num_outputs")) return split(x, axis, count);
  const int64_t parts = node.integer("num_outputs");
  if (parts < 1 || std::cmp_not_equal(parts, count)) {
    fail(ErrorCode::invalid_model, "its num_outputs is {}, and it has {}", parts, count);
  }
  // The last part is smaller where they cannot be equal.
  IntList sizes(count, -floor_div(-dimension(x, axis), static_cast<double>(parts)));
  sizes.back() = -1;
  return split(x, axis, count, sizes);
}

Terms repeat(Source& node) { return tile(node.input(0), {node.input(1)}); }

/// With a negative step, ONNX clamps a start that lies before the axis to index 0, where Python
/// gives an empty slice.
AxisSlice make_slice(Term x, int64_t axis, Term begin, Term end, Term step) {
  if (step.number() > 0.0 || begin.number() >= -1.0) return {axis, begin, end, step};
  return {axis, select(step < 0, maximum(begin, -dimension(x, axis)), begin), end, step};
}

/// The length of those `lists` that have a fixed one, which must be the same.
std::optional<int64_t> common_length(std::initializer_list<Term> lists) {
  std::optional<int64_t> length;
  for (const Term list : lists) {
    if (!list || !list.fixed_dimension(0)) continue;
    if (length.value_or(list_length(list)) != list_length(list))
      fail(ErrorCode::invalid_model, "its starts, ends, axes and steps differ in number");
    length = list_length(list);
  }
  return length;
}

Terms slice_axes(Source& node) {
  Builder& builder = node.builder();
  const Term x = node.input(0);
  Term begins = node.list("starts", 1);
  Term ends = node.list("ends", 2);
  if (!begins || !ends) fail(ErrorCode::invalid_model, "it lacks its starts or its ends");
  Term listed = node.list("axes", 3);
  Term steps = node.list("steps", 4);
  const std::optional<int64_t> fixed_count = common_length({begins, ends, listed, steps});
  const Term count = fixed_count ? builder.integer(*fixed_count) : dimension(begins, 0);
  if (!listed) listed = iota(count);
  if (!steps) steps = fill({count}, builder.integer(1));
  // The run fails if a list turns out to have another length.
  for (Term* list : {&begins, &ends}) {
    if (!list->fixed_dimension(0)) *list = reshape(*list, {count});
  }
  std::optional<std::vector<int64_t>> axes = listed.integers();
  if (!axes) {
    begins = scatter_to_axes(begins, listed, x.rank(), 0);
    ends = scatter_to_axes(ends, listed, x.rank(), kToEnd);
    steps = scatter_to_axes(steps, listed, x.rank(), 1);
    axes = axis_range(0, x.rank());
  }
  std::vector<AxisSlice> slices;
  for (const int64_t axis : *axes) {
    const int64_t i = std::ssize(slices);
    slices.push_back(make_slice(x, axis, pick(begins, 0, i), pick(ends, 0, i), pick(steps, 0, i)));
  }
  return slice(x, slices);
}

/// In the order of Pad's modes.
enum class Border : uint8_t { constant, reflect, edge, wrap };

/// What is added before and after each axis, as two lists. A negative amount takes away.
struct PadAmounts {
  Term before;
  Term after;

  bool is_zero_on(int axis) const {
    return pick(before, 0, axis).number() == 0.0 && pick(after, 0, axis).number() == 0.0;
  }
  Term as_pairs() const { return stack({before, after}, 1); }
};

/// Crops `x` by the negative amounts in `padding`.
Term crop(Term x, const PadAmounts& padding) {
  std::vector<AxisSlice> slices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term before = pick(padding.before, 0, axis);
    const Term after = pick(padding.after, 0, axis);
    if (before.number() >= 0.0 && after.number() >= 0.0) continue;
    slices.push_back(
        {axis, maximum(-before, 0), maximum(dimension(x, axis) + minimum(after, 0), 0)});
  }
  return slice(x, slices);
}

/// The index within an axis of `size` whose value belongs at `place`, which may be outside.
Term source_index(Border border, Term place, Term size) {
  if (border == Border::edge) return minimum(maximum(place, 0), size - 1);
  if (border == Border::wrap) return floor_mod(place, maximum(size, 1));
  const Term period = maximum(size * 2 - 2, 1);
  const Term phase = floor_mod(place, period);
  return minimum(phase, period - phase);
}

/// Whether the padding is constant and, as far as the file tells, within one reflection.
bool reflects_once(Term x, const PadAmounts& padding) {
  const auto widths = maximum(padding.before, padding.after).integers();
  for (int axis = 0; widths && axis < x.rank(); ++axis) {
    if ((*widths)[static_cast<size_t>(axis)] >= x.fixed_dimension(axis).value_or(kToEnd))
      return false;
  }
  return widths.has_value();
}

bool adds_at_most_one(const PadAmounts& padding) {
  const auto widths = maximum(padding.before, padding.after).integers();
  return widths && std::ranges::all_of(*widths, [](int64_t width) { return width <= 1; });
}

Term add_padding(Term x, const PadAmounts& given, Border border, Term value) {
  const PadAmounts padding{maximum(given.before, 0), maximum(given.after, 0)};
  if (border == Border::constant) {
    // Pads before it crops, since one side may take away some of what the other adds.
    return crop(pad(x, {padding.as_pairs()}, value && value.number() != 0.0 ? value : Term()),
                given);
  }
  x = crop(x, given);
  if (border == Border::edge ? adds_at_most_one(padding)
                             : border == Border::reflect && reflects_once(x, padding)) {
    return x.builder().add(ops::MirrorPad{.repeats_edge = border == Border::edge},
                           {x, padding.as_pairs()}, PartialInfo::of_rank(x.dtype(), x.rank()));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (padding.is_zero_on(axis)) continue;
    const Term before = pick(padding.before, 0, axis);
    const Term size = dimension(x, axis);
    const Term places = iota(before + size + pick(padding.after, 0, axis)) - before;
    x = gather(x, source_index(border, places, size), axis);
  }
  return x;
}

Terms pad_axes(Source& node) {
  Builder& builder = node.builder();
  const Term x = node.input(0);
  const auto border =
      static_cast<Border>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  Term value =
      node.has("value") ? builder.scalar(node.real("value"), x.dtype()) : node.optional_input(2);
  if (value && value.fixed_shape() == Shape{0}) value = {};
  const Term amounts = node.list("pads", 1);
  if (!amounts) fail(ErrorCode::invalid_model, "it has no pads");
  const Term listed = node.list("axes", 3);
  const int64_t count = listed ? list_length(listed) : x.rank();
  const Term halves = reshape(amounts, {2, count});
  PadAmounts padding{pick(halves, 0, 0), pick(halves, 0, 1)};
  if (listed) {
    padding = {scatter_to_axes(padding.before, listed, x.rank(), 0),
               scatter_to_axes(padding.after, listed, x.rank(), 0)};
  }
  return add_padding(x, padding, border, value);
}

Terms crop_or_pad(Source& node) {
  const Term x = node.input(0);
  const Term axes = node.builder().integers(node.integers("axes", axis_range(0, x.rank())));
  const Term sizes =
      gather(dimensions(x), wrap_negative_indices(axes, node.builder().integer(x.rank())), 0);
  const Term growth =
      scatter_to_axes(join(node.builder(), {node.input(1)}) - sizes, axes, x.rank(), 0);
  return add_padding(x, {growth / 2, growth - growth / 2}, Border::constant, {});
}

/// Views the channels of an NHWC image as a matrix of this shape, and transposes that.
Term shuffle_channels(Term image, const IntList& shape) {
  const Term order = transpose(reshape(iota(dimension(image, 3)), shape), {1, 0});
  return gather(image, reshape(order, {-1}), 3);
}

template <bool kToSpace>
Terms move_blocks(Source& node) {
  const int64_t block = node.integer("blocksize");
  if (block < 1 || block > 1 << 15) fail(ErrorCode::invalid_model, "its blocksize is {}", block);
  const bool channel_first = node.choice("mode", {"DCR", "CRD"}) == 1;
  Term image = transpose(node.input(0), {0, 2, 3, 1});
  if (channel_first && kToSpace) image = shuffle_channels(image, {-1, block * block});
  image = node.builder().add(ops::SpaceToDepth{static_cast<int32_t>(block), kToSpace}, {image},
                             PartialInfo::of_rank(image.dtype(), 4));
  if (channel_first && !kToSpace) image = shuffle_channels(image, {block * block, -1});
  return transpose(image, {0, 3, 1, 2});
}

Terms reverse_sequences(Source& node) {
  const Term x = node.input(0);
  const ops::ReverseSequence op{x.axis(node.integer("time_axis", 0)),
                                x.axis(node.integer("batch_axis", 1))};
  return node.builder().add(op, {x, node.input(1)}, x.info());
}

constexpr std::array kMovementOperators = {
    LoweringRule{"CenterCropPad", crop_or_pad},
    LoweringRule{"Concat", concatenate},
    LoweringRule{"DepthToSpace", move_blocks<true>},
    // The experimental form of the Slice of opset 10.
    LoweringRule{"DynamicSlice", slice_axes},
    LoweringRule{"Pad", pad_axes},
    LoweringRule{"ReverseSequence", reverse_sequences},
    LoweringRule{"Slice", slice_axes},
    LoweringRule{"SpaceToDepth", move_blocks<false>},
    LoweringRule{"Split", split_axis},
    LoweringRule{"Tile", repeat},
    LoweringRule{"Transpose", permute},
};

}  // namespace

std::span<const LoweringRule> movement_operators() { return kMovementOperators; }

}  // namespace ferrule::onnx
