#include "ops/control/tensor_list.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/control/packed_list.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"
#include "tensor/convert.h"

namespace ferrule::ops {
namespace {

constexpr Status kNoList{"its input is absent, or is no packed list"};
constexpr Status kListChanged{"its input no longer gives the shape that was planned"};

/// infer() and evaluate() walk the same words, and report alike.
void expect_ok(const Status& status) {
  if (status.ok()) return;
  if (status.problem == kNoList.problem) fail(ErrorCode::invalid_model, "{}", status.problem);
  fail(ErrorCode::invalid_model, "{}: {}", status.problem, status.value);
}

void expect_words(const Operands& operands, const TensorInfo& info) {
  if (info.dtype != DType::int64) refuse_types(operands);
}

Words words_of(const InferContext& context, size_t i) {
  if (!context.has_input(i)) return {};
  expect_words(context, context.input(i));
  return context.known_value(i).values<int64_t>();
}

Words words_of(const EvalContext& context, size_t i) noexcept {
  if (!context.has_input(i)) return {};
  return {context.in<int64_t>(i), static_cast<size_t>(context.input(i).shape.element_count())};
}

std::span<int64_t> output_words(const EvalContext& context) noexcept {
  return {context.out<int64_t>(), static_cast<size_t>(context.output().shape.element_count())};
}

int64_t product_of(Words dimensions) noexcept {
  return std::accumulate(dimensions.begin(), dimensions.end(), int64_t{1}, std::multiplies());
}

/// Copies as an output of that type must be, in which a bool is 0 or 1.
void copy_values(DType dtype, const std::byte* from, std::byte* to, size_t size) noexcept {
  convert_elements(dtype, from, dtype, to, size / dtype_size(dtype));
}

/// The records that ToRecords makes. A whole tensor is one part of a first axis that is dropped.
struct Parts {
  Parts(const ToRecords& op, const Operands& operands, Words given) noexcept
      : shape(operands.input(0).shape),
        is_whole(!operands.has_input(1)),
        axis(is_whole ? -1 : static_cast<int>(movement::wrap_axis(op.axis, shape.rank()))),
        drops_axis(op.drops_axis && !is_whole),
        sizes(is_whole ? Words(&kOne, 1) : given),
        rows(is_whole ? 1 : shape.product(0, axis)),
        step_bytes(shape.product(axis + 1, shape.rank()) *
                   static_cast<int64_t>(dtype_size(operands.input(0).dtype))) {}

  int64_t length() const noexcept { return is_whole ? 1 : shape[axis]; }
  int64_t rank() const noexcept { return shape.rank() - (drops_axis ? 1 : 0); }
  int64_t words(int64_t size) const noexcept {
    return 1 + rank() + divide_up(rows * size * step_bytes, 8);
  }

  Status count_words(int64_t& total) const noexcept {
    int64_t rest = length();
    for (const int64_t size : sizes) {
      if (size < 0 || size > rest || (drops_axis && size != 1))
        return {"a part's size does not fit", size};
      rest -= size;
      total += words(size);
    }
    return rest == 0 ? Status{} : Status{"its sizes leave a part of the axis over", rest};
  }

  void write(const std::byte* from, int64_t size, int64_t* to) const noexcept {
    to[words(size) - 1] = 0;
    *to++ = rank();
    for (int own = 0; own < shape.rank(); ++own) {
      if (own != axis || !drops_axis) *to++ = own == axis ? size : shape[own];
    }
    const int64_t run = size * step_bytes;
    for (int64_t row = 0; run > 0 && row < rows; ++row) {
      std::copy_n(from + row * length() * step_bytes, run,
                  reinterpret_cast<std::byte*>(to) + row * run);
    }
  }

  static constexpr int64_t kOne = 1;
  const Shape& shape;
  bool is_whole;
  int axis;
  bool drops_axis;
  Words sizes;
  int64_t rows;
  int64_t step_bytes;
};

/// The result of a SpliceList.
struct Spliced {
  template <typename Context>
  Spliced(const SpliceList& op, const Context& context)
      : list(words_of(context, 0), op.element),
        records(words_of(context, 1)),
        position(words_of(context, 2)),
        element(op.element),
        erases(!context.has_input(1)) {}

  /// Calls `visit(words)` for each of its records.
  template <typename Visit>
  Status for_each(const Visit& visit) const noexcept {
    if (!list.exists()) return kNoList;
    const int64_t last = list.count() - (erases ? 1 : 0);
    const int64_t given = position.empty() ? last : position[0];
    const int64_t at = given < 0 ? given + list.count() : given;
    if (at < 0 || at > last) return {"a position in the sequence is out of range", given};
    for (int64_t i = 0; i <= list.count(); ++i) {
      for (Words rest = i == at ? records : Words(); !rest.empty();) {
        const std::optional<Record> record = Record::read(rest, element);
        if (!record) return kNoList;
        visit(record->words);
        rest = rest.subspan(record->words.size());
      }
      if (i == list.count() || (erases && i == at)) continue;
      const std::optional<Record> record = list[i];
      if (!record) return kNoList;
      visit(record->words);
    }
    return {};
  }

  Status measure(int64_t& count, int64_t& words) const noexcept {
    words = 1;
    return for_each([&](Words record) {
      ++count;
      words += 1 + std::ssize(record);
    });
  }

  PackedList list;
  Words records;
  Words position;
  DType element;
  bool erases;
};

Status find_record(const PackedList& list, int64_t given, std::optional<int> rank,
                   Record& found) noexcept {
  if (!list.exists()) return kNoList;
  const int64_t at = given < 0 ? given + list.count() : given;
  if (at < 0 || at >= list.count()) return {"a position in the sequence is out of range", given};
  const std::optional<Record> record = list[at];
  if (!record) return kNoList;
  found = *record;
  const int64_t own = std::ssize(found.dimensions);
  if (rank && own != *rank) return {"a tensor has another rank than the sequence's others", own};
  return {};
}

/// Finds the dimensions of the result of `op`, and its axis.
Status join_shapes(const JoinList& op, const PackedList& list, Index& dimensions,
                   size_t& axis) noexcept {
  Record first;
  if (const Status status = find_record(list, 0, op.rank, first); !status.ok()) return status;
  const auto rank = static_cast<int>(first.dimensions.size()) + (op.new_axis ? 1 : 0);
  if (op.axis < -rank || op.axis >= rank || rank > kMaxRank)
    return {"its axis does not fit", op.axis};
  axis = static_cast<size_t>(movement::wrap_axis(op.axis, rank));
  const Words before = first.dimensions.first(axis);
  const Words after = first.dimensions.subspan(axis + (op.new_axis ? 0 : 1));
  int64_t total = 0;
  for (int64_t i = 0; i < list.count(); ++i) {
    const std::optional<Record> record = list[i];
    if (!record) return kNoList;
    const Words own = record->dimensions;
    if (own.size() != first.dimensions.size() || !std::ranges::equal(own.first(axis), before) ||
        !std::ranges::equal(own.last(after.size()), after) || total > Shape::kMaxElements) {
      return {"the tensor at this position does not fit the others", i};
    }
    total += op.new_axis ? 1 : own[axis];
  }
  for (const Words part : {before, Words(&total, 1), after}) {
    for (const int64_t dimension : part) dimensions.push_back(dimension);
  }
  return {};
}

}  // namespace

void ToRecords::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("drops_axis", drops_axis);
}

void ToRecords::infer(InferContext& context) const {
  context.expect_operands(1, 1);
  expect_words(context, context.output());
  if (context.has_input(1)) movement::checked_axis(axis, context.input(0).shape.rank());
  int64_t total = 0;
  expect_ok(Parts(*this, context, words_of(context, 1)).count_words(total));
  context.output_shapes[0] = Shape{total};
}

Status ToRecords::evaluate(const EvalContext& context) const noexcept {
  const Parts parts(*this, context, words_of(context, 1));
  int64_t total = 0;
  if (!parts.count_words(total).ok() || total != context.output().shape[0]) return kListChanged;
  const std::byte* from = context.input_data[0];
  int64_t* to = context.out<int64_t>();
  for (const int64_t size : parts.sizes) {
    parts.write(from, size, to);
    if (parts.rows > 0) from += size * parts.step_bytes;
    to += parts.words(size);
  }
  return {};
}

void SpliceList::list_attributes(Attributes& list) const {
  list.add("element", to_string(element));
}

void SpliceList::infer(InferContext& context) const {
  context.expect_operands(1, 2);
  expect_words(context, context.output());
  if (context.has_input(2)) movement::expect_one_value(context, 2, DType::int64);
  int64_t count = 0;
  int64_t words = 0;
  expect_ok(Spliced(*this, context).measure(count, words));
  context.output_shapes[0] = Shape{words};
}

Status SpliceList::evaluate(const EvalContext& context) const noexcept {
  const Spliced spliced(*this, context);
  const std::span<int64_t> output = output_words(context);
  int64_t count = 0;
  int64_t words = 0;
  if (!spliced.measure(count, words).ok() || words != std::ssize(output)) return kListChanged;
  int64_t* start = output.data();
  *start++ = count;
  int64_t* const records = start + count;
  int64_t* to = records;
  return spliced.for_each([&](Words record) {
    *start++ = to - records;
    to = std::copy_n(record.data(), record.size(), to);
  });
}

void ListElement::list_attributes(Attributes& list) const { list.add("rank", rank); }

void ListElement::infer(InferContext& context) const {
  context.expect_operands(2);
  movement::expect_one_value(context, 1, DType::int64);
  Record record;
  expect_ok(find_record({words_of(context, 0), context.output().dtype}, words_of(context, 1)[0],
                        rank, record));
  context.output_shapes[0] = Shape(Index(record.dimensions));
}

Status ListElement::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  Record record;
  if (!find_record({words_of(context, 0), output.dtype}, context.integer(1, 0), rank, record)
           .ok() ||
      !std::ranges::equal(record.dimensions, output.shape)) {
    return kListChanged;
  }
  copy_values(output.dtype, record.bytes.data(), context.output_data[0], record.bytes.size());
  return {};
}

void JoinList::list_attributes(Attributes& list) const {
  list.add("axis", axis);
  list.add("new_axis", new_axis);
  list.add("rank", rank);
}

void JoinList::infer(InferContext& context) const {
  context.expect_operands(1);
  Index dimensions;
  size_t along = 0;
  expect_ok(join_shapes(*this, {words_of(context, 0), context.output().dtype}, dimensions, along));
  context.output_shapes[0] = Shape(dimensions);
}

Status JoinList::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  const PackedList list(words_of(context, 0), output.dtype);
  Index dimensions;
  size_t along = 0;
  if (!join_shapes(*this, list, dimensions, along).ok() || dimensions != output.shape.extents()) {
    return kListChanged;
  }
  if (output.shape.element_count() == 0) return {};
  const auto rows = static_cast<size_t>(product_of(Words(dimensions.begin(), along)));
  const size_t row_bytes = output.byte_size() / rows;
  std::byte* to = context.output_data[0];
  for (int64_t i = 0; i < list.count(); ++i) {
    const std::span<const std::byte> bytes = list[i].value_or(Record{}).bytes;
    const size_t run = bytes.size() / rows;
    for (size_t row = 0; run > 0 && row < rows; ++row) {
      copy_values(output.dtype, bytes.data() + row * run, to + row * row_bytes, run);
    }
    to += run;
  }
  return {};
}

}  // namespace ferrule::ops
