#include "ops/reduction/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <type_traits>
#include <vector>

#include "base/fail.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

/// An element of any real type, in a form that one copy of the sorting code can handle.
struct Entry {
  /// Ordered as the values are.
  int64_t key;
  int64_t position;
};

constexpr int64_t kLowestKey = std::numeric_limits<int64_t>::min();
constexpr const char* kCountChanged = "its input no longer gives the number of results planned";

template <typename T>
int64_t key_of(T value) noexcept {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ kLowestKey;
  } else if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return kLowestKey;
    const auto magnitude = std::bit_cast<int64_t>(std::abs(real));
    return real < 0 ? -magnitude : magnitude;
  }
}

void load_entries(const std::byte* data, DType dtype, std::span<Entry> entries) noexcept {
  visit_dtype(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
      entries[i] = {key_of(reinterpret_cast<const T*>(data)[i]), i};
    }
  });
}

constexpr auto kLargestFirst = [](const Entry& a, const Entry& b) {
  return a.key != b.key ? a.key > b.key : a.position < b.position;
};

/// Checks the data and the two outputs: values of the data's type, and indices into its last axis.
void check_values_and_indices(const Operands& operands) {
  const TensorInfo& data = operands.input(0);
  if (data.dtype == DType::complex64 || operands.output(0).dtype != data.dtype) {
    refuse_types(operands);
  }
  movement::expect_index_output(operands, 1, data.shape.back() - 1);
}

std::span<Entry> row_of_entries(const EvalContext& context) noexcept {
  return {reinterpret_cast<Entry*>(context.scratch),
          static_cast<size_t>(context.input(0).shape.back())};
}

size_t row_of_entries_bytes(const Operands& operands) noexcept {
  const Shape& data = operands.input(0).shape;
  return data.element_count() == 0 ? 0 : static_cast<size_t>(data.back()) * sizeof(Entry);
}

/// Calls `visit(position, first)` for each element, with the position of the first that equals it.
template <typename Visitor>
void find_first_appearances(const std::byte* data, DType dtype, std::span<Entry> entries,
                            const Visitor& visit) {
  load_entries(data, dtype, entries);
  std::ranges::sort(entries, kLargestFirst);
  const Entry* first = nullptr;
  for (const Entry& entry : entries) {
    const bool is_nan = is_float(dtype) && entry.key == kLowestKey;
    if (first == nullptr || entry.key != first->key || is_nan) first = &entry;
    visit(entry.position, first->position);
  }
}

/// Calls `visit(position)` for each element that is not zero.
template <typename Visitor>
void for_each_nonzero(const std::byte* data, const TensorInfo& info, const Visitor& visit) {
  visit_dtype(info.dtype, [&]<typename T>(T) {
    const T* values = reinterpret_cast<const T*>(data);
    for (int64_t i = 0; i < info.shape.element_count(); ++i) {
      if constexpr (std::is_same_v<T, Float16>) {
        if (static_cast<float>(values[i]) != 0) visit(i);
      } else {
        if (values[i] != T{}) visit(i);
      }
    }
  });
}

}  // namespace

void TopK::infer(InferContext& context) const {
  context.expect_operands(2, 0, 2);
  check_values_and_indices(context);
  Index dimensions = context.input(0).shape.extents();
  if (dimensions.rank() == 0) fail(ErrorCode::invalid_model, "a scalar has no axis to search");
  int64_t k = 0;
  if (context.input(1).dtype == DType::int16) {
    movement::expect_one_value(context, 1, DType::int16);
    k = context.known_value(1).values<int16_t>()[0];
  } else {
    movement::expect_integers(context, 1, 1);
    k = context.known_integers(1)[0];
  }
  int64_t& length = dimensions[dimensions.rank() - 1];
  if (k > length) fail(ErrorCode::invalid_model, "it asks for the {} largest of {}", k, length);
  length = std::max<int64_t>(k, 0);
  std::ranges::fill(context.output_shapes, Shape(dimensions));
}

size_t TopK::scratch_bytes(const Operands& operands) const {
  return row_of_entries_bytes(operands);
}

Status TopK::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  if (output.shape.element_count() == 0) return {};
  const std::span<Entry> entries = row_of_entries(context);
  const int64_t k = output.shape.back();
  const auto size = static_cast<int64_t>(dtype_size(output.dtype));
  const std::byte* row = context.input_data[0];
  for (int64_t first = 0; first < output.shape.element_count(); first += k) {
    load_entries(row, output.dtype, entries);
    std::ranges::partial_sort(entries, entries.begin() + k, kLargestFirst);
    for (int64_t i = 0; i < k; ++i) {
      const int64_t position = entries[i].position;
      movement::copy_bytes(context.output_data[0] + (first + i) * size, row + position * size,
                           size);
      movement::store_index(context, 1, first + i, position);
    }
    row += std::ssize(entries) * size;
  }
  return {};
}

void Unique::infer(InferContext& context) const {
  context.expect_operands(1, 0, 2);
  check_values_and_indices(context);
  const TensorInfo& data = context.input(0);
  if (data.shape.rank() != 1) fail(ErrorCode::invalid_model, "its input must have one axis");
  const std::byte* values = context.known_value(0).bytes().data();
  std::vector<Entry> entries(data.shape[0]);
  int64_t count = 0;
  find_first_appearances(values, data.dtype, entries, [&](int64_t position, int64_t first) {
    count += position == first ? 1 : 0;
  });
  context.output_shapes[0] = Shape{count};
  context.output_shapes[1] = data.shape;
}

size_t Unique::scratch_bytes(const Operands& operands) const {
  return row_of_entries_bytes(operands) + operands.input(0).shape[0] * sizeof(int64_t);
}

Status Unique::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& output = context.output();
  const std::span<Entry> entries = row_of_entries(context);
  // For each element, where its value first appears; once it is passed, that value's index.
  auto* links = reinterpret_cast<int64_t*>(entries.data() + entries.size());
  find_first_appearances(context.input_data[0], output.dtype, entries,
                         [&](int64_t position, int64_t first) { links[position] = first; });
  const auto size = static_cast<int64_t>(dtype_size(output.dtype));
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    if (links[i] != i) {
      links[i] = links[links[i]];
    } else {
      if (count == output.shape[0]) return {kCountChanged, count};
      movement::copy_bytes(context.output_data[0] + count * size, context.input_data[0] + i * size,
                           size);
      links[i] = count++;
    }
    movement::store_index(context, 1, i, links[i]);
  }
  return count == output.shape[0] ? Status{} : Status{kCountChanged, output.shape[0]};
}

void RankRows::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& data = context.input(0);
  if (data.dtype == DType::complex64 || context.output().dtype != DType::int64)
    refuse_types(context);
  if (data.shape.rank() != 2) fail(ErrorCode::invalid_model, "its input must have two axes");
  context.output_shapes[0] = Shape{data.shape[0]};
}

size_t RankRows::scratch_bytes(const Operands& operands) const {
  const Shape& data = operands.input(0).shape;
  return static_cast<size_t>(data.element_count()) * sizeof(Entry) +
         static_cast<size_t>(data[0]) * sizeof(int64_t);
}

Status RankRows::evaluate(const EvalContext& context) const noexcept {
  const Shape& data = context.input(0).shape;
  const std::span entries(reinterpret_cast<Entry*>(context.scratch),
                          static_cast<size_t>(data.element_count()));
  load_entries(context.input_data[0], context.input(0).dtype, entries);
  const std::span order(reinterpret_cast<int64_t*>(entries.data() + entries.size()),
                        static_cast<size_t>(data[0]));
  const auto comes_before = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(entries.subspan(a * data[1], data[1]),
                                                entries.subspan(b * data[1], data[1]), {},
                                                &Entry::key, &Entry::key);
  };
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, comes_before);
  int64_t rank = 0;
  for (int64_t i = 0; i < data[0]; ++i) {
    if (comes_before(order[rank], order[i])) rank = i;
    context.out<int64_t>()[order[i]] = rank;
  }
  return {};
}

void FindKeys::infer(InferContext& context) const {
  context.expect_operands(2);
  expect_one_type(context, 2, {DType::int64});
  context.output_shapes[0] = context.input(0).shape;
}

Status FindKeys::evaluate(const EvalContext& context) const noexcept {
  const std::span keys(context.in<int64_t>(1),
                       static_cast<size_t>(context.input(1).shape.element_count()));
  for (int64_t i = 0; i < context.output().shape.element_count(); ++i) {
    const int64_t value = context.in<int64_t>(0)[i];
    const auto found = std::ranges::lower_bound(keys, value);
    context.out<int64_t>()[i] =
        (found != keys.end() && *found == value ? found : keys.end()) - keys.begin();
  }
  return {};
}

void NonZero::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& data = context.input(0);
  for (const int64_t dimension : data.shape)
    movement::expect_index_output(context, 0, dimension - 1);
  int64_t count = 0;
  for_each_nonzero(context.known_value(0).bytes().data(), data, [&](int64_t) { ++count; });
  context.output_shapes[0] = Shape{count, data.shape.rank()};
}

Status NonZero::evaluate(const EvalContext& context) const noexcept {
  const Shape& data = context.input(0).shape;
  const int64_t rows = context.output().shape[0];
  int64_t count = 0;
  for_each_nonzero(context.input_data[0], context.input(0), [&](int64_t position) {
    const int64_t row = count++;
    if (row >= rows) return;
    for (int axis = data.rank() - 1; axis >= 0; position /= data[axis--]) {
      movement::store_index(context, 0, row * data.rank() + axis, position % data[axis]);
    }
  });
  return count == rows ? Status{} : Status{kCountChanged, rows};
}

}  // namespace ferrule::ops
