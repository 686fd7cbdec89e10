// Operators that reorder, join, slice, pad and pick elements.
#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;

Terms permute(Source& source) { return transpose(source.input(), source.integers("axis|perm")); }

Terms flip(Source& source) { return reverse(source.input(), source.integers("axis|dims")); }

Terms concatenate(Source& source) {
  return concat(source.inputs("X"), source.integer("AxisTensor|axis", 0));
}

Terms stack_up(Source& source) {
  std::vector<Term> parts = source.inputs("X");
  // The dimensions that a shape is stacked from are a mixture of scalars and lists of one.
  if (std::ranges::any_of(parts, [](Term part) { return part.info().dimensions == Index{}; })) {
    for (Term& part : parts) part = part.rank() == 0 ? part : reshape(part, {});
  }
  return stack(parts, source.integer("axis", 0));
}

Terms split_up(Source& source) {
  source.ignore("num");
  return split(source.input(), source.integer("AxisTensor|axis", 0), source.output_count(),
               source.list("SectionsTensorList|sections"));
}

Terms unstack(Source& source) {
  source.ignore("num");
  const int64_t axis = source.integer("axis", 0);
  Terms parts = split(source.input(), axis, source.output_count());
  for (Term& part : parts) part = squeeze(part, {axis});
  return parts;
}

void expect_one_each(const IntList& values, const std::vector<int64_t>& axes, Names name) {
  if (values.size() == axes.size() && axes.size() <= kMaxRank) return;
  fail(ErrorCode::invalid_model, "it has {} {} for {} axes", values.size(), name, axes.size());
}

Terms slice_axes(Source& source) {
  Term x = source.input("Input");
  const std::vector<int64_t> axes = source.integers("axes");
  const IntList starts = source.list("StartsTensor|StartsTensorList|starts");
  const IntList ends = source.list("EndsTensor|EndsTensorList|ends");
  IntList steps = source.list("StridesTensor|StridesTensorList|strides");
  if (steps.empty()) steps.resize(axes.size(), 1);
  expect_one_each(starts, axes, "starts");
  expect_one_each(ends, axes, "ends");
  expect_one_each(steps, axes, "strides");
  std::vector<int64_t> dropped = source.integers("decrease_axis");
  for (int64_t& axis : dropped) axis = x.axis(axis);

  std::vector<AxisSlice> slices;
  std::map<int, ListPart, std::greater<>> picks;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.axis(axes[i]);
    if (std::erase(dropped, axis) > 0) {
      picks.emplace(axis, starts[i]);
      continue;
    }
    // With a negative step, an end of -1 is the place before the first element.
    const bool to_front =
        !steps[i].term && steps[i].numbers[0] < 0 && !ends[i].term && ends[i].numbers[0] == -1;
    slices.push_back({axis, starts[i], to_front ? ListPart(-kToEnd) : ends[i], steps[i]});
  }
  if (!dropped.empty()) fail(ErrorCode::invalid_model, "it drops an axis that it does not slice");
  x = slice(x, slices);
  for (const auto& [axis, index] : picks) {
    x = index.term ? gather(x, wrap_negative_indices(index.term, dimension(x, axis)), axis)
                   : pick(x, axis, index.numbers[0]);
  }
  return x;
}

Terms roll(Source& source) {
  const Term given = source.input();
  std::vector<int64_t> axes = source.integers("axis");
  const bool flat = axes.empty();
  if (flat) axes = {0};
  const IntList shifts = source.list("ShiftsTensor|shifts");
  expect_one_each(shifts, axes, "shifts");
  Term x = flat ? reshape(given, {-1}) : given;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Term seam = floor_mod(-as_term(source.builder(), shifts[i]), dimension(x, axes[i]));
    x = concat({slice(x, {{axes[i], seam}}), slice(x, {{axes[i], 0, seam}})}, axes[i]);
  }
  return flat ? reshape(x, {dimensions(given)}) : x;
}

Terms take(Source& source) {
  source.ignore("overwrite");  // Only the gradient uses it.
  const Term x = source.input();
  const int64_t axis = source.integer("Axis|axis|dim", 0);
  Term indices = source.input("Index");
  if (indices.rank() == 2) indices = squeeze(indices, {1});
  return gather(x, wrap_negative_indices(indices, dimension(x, axis)), axis);
}

Term look_up(Source& source, Term ids) {
  // These say how the table is kept in training.
  source.ignore(
      "sparse|is_sparse|is_distributed|remote_prefetch|trainer_id|slot|height_sections|epmap|"
      "table_names|grad_inplace|entry|entry_config|table_class");
  const Term rows = gather(source.input("W"), ids, 0);
  const int64_t padding = source.integer("padding_idx", -1);
  if (padding == -1) return rows;
  return select(unsqueeze(equal(ids, static_cast<double>(padding)), {-1}), 0, rows);
}

Terms embedding(Source& source) { return look_up(source, source.input("Ids")); }

Terms embedding_of_columns(Source& source) {
  return look_up(source, squeeze(source.input("Ids"), {-1}));
}

/// `amounts` has what comes before and after each axis.
Term pad_in_mode(Source& source, const IntList& amounts) {
  enum Mode : size_t { kConstant, kReflect, kCircular };
  Term x = source.input();
  const size_t mode =
      source.choice("mode", {"constant", "reflect", "circular", "replicate", "edge"});
  const Operand value = source.number("pad_value|value", x.dtype(), 0);
  Builder& builder = source.builder();
  if (mode == kConstant) {
    if (value.term) return pad(x, amounts, value.term);
    return pad(x, amounts, value.number == 0 ? Term() : builder.scalar(value.number, x.dtype()));
  }
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    if (known_numbers({amounts[i], amounts[i + 1]}) == std::vector<int64_t>{0, 0}) continue;
    const auto axis = static_cast<int64_t>(i / 2);
    const Term size = dimension(x, axis);
    const Term before = as_term(builder, amounts[i]);
    const Term places = iota(before + size + as_term(builder, amounts[i + 1])) - before;
    const Term last = size - 1;
    if (mode == kReflect) {
      x = gather(x, last - abs(last - abs(places)), axis);
    } else {
      x = gather(x, mode == kCircular ? floor_mod(places, size) : minimum(maximum(places, 0), last),
                 axis);
    }
  }
  return x;
}

Terms pad_every_axis(Source& source) { return pad_in_mode(source, source.list("paddings")); }

/// pad2d lists its axes from the first, and pad3d from the last.
template <size_t kAxes>
Terms pad_image(Source& source) {
  const IntList given = source.list("Paddings|paddings");
  if (given.size() != 2 * kAxes) {
    fail(ErrorCode::invalid_model, "it has {} paddings, not {}", given.size(), 2 * kAxes);
  }
  IntList amounts(2 * kAxes + 4, 0);
  const size_t first = source.channels_last() ? 2 : 4;
  for (size_t i = 0; i < given.size(); ++i) {
    amounts[first + i] = given[kAxes == 2 ? i : 2 * (kAxes - 1 - i / 2) + i % 2];
  }
  return pad_in_mode(source, amounts);
}

int64_t positive(Source& source, Names names) {
  const int64_t number = source.integer(names);
  if (number < 1) fail(ErrorCode::invalid_model, "{} is {}, and must be positive", names, number);
  return number;
}

Terms pixel_shuffle(Source& source) {
  const int64_t factor = positive(source, "upscale_factor");
  const bool channels_last = source.channels_last();
  const Term x = channels_last ? source.input() : move_axis(source.input(), 1, 3);
  const Term height = dimension(x, 1);
  const Term width = dimension(x, 2);
  const Term side = source.builder().integer(factor);
  const Term channels = dimension(x, 3) / side / side;
  const Term blocks = reshape(x, {dimension(x, 0), height, width, channels, factor, factor});
  const Term image = reshape(transpose(blocks, {0, 1, 4, 2, 5, 3}),
                             {dimension(x, 0), height * side, width * side, channels});
  return channels_last ? image : move_axis(image, 3, 1);
}

Terms channel_shuffle(Source& source) {
  const Term x = source.input();
  const int64_t axis = source.channels_last() ? -1 : 1;
  const Term channels = reshape(iota(dimension(x, axis)), {positive(source, "groups|group"), -1});
  return gather(x, reshape(transpose(channels, {1, 0}), {-1}), axis);
}

constexpr auto kMovementOperators = std::to_array<LoweringRule>({
    {"channel_shuffle shuffle_channel", "channel_shuffle shuffle_channel", channel_shuffle},
    {"concat", "concat", concatenate, "X axis"},
    {"flip", "flip", flip},
    {"gather index_select", "gather index_select", take, "X Index Axis"},
    {"lookup_table", "", embedding_of_columns, "Ids W"},
    {"lookup_table_v2", "embedding", embedding, "Ids W"},
    {"pad", "pad", pad_every_axis, "X pad_value"},
    {"pad2d", "", pad_image<2>},
    {"pad3d", "pad3d", pad_image<3>, "X Paddings"},
    {"pixel_shuffle", "pixel_shuffle", pixel_shuffle},
    {"roll", "roll", roll, "X ShiftsTensor"},
    {"slice strided_slice", "slice strided_slice", slice_axes, "Input starts ends strides"},
    {"split", "split", split_up, "X sections axis"},
    {"", "split_with_num", split_up, "X axis"},
    {"stack", "stack", stack_up, "X", "Y"},
    {"transpose transpose2", "transpose", permute},
    {"unbind", "unbind", unstack},
    {"unstack", "unstack", unstack, "X", "Y"},
});

}  // namespace

std::span<const LoweringRule> movement_operators() { return kMovementOperators; }

}  // namespace ferrule::paddle
