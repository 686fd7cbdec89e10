#include "ops/linear/embedding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/error_bound.h"
#include "ops/core/numeric_types.h"

namespace ferrule::ops {
namespace {

constexpr size_t kRowNumbers = 0;
constexpr size_t kPositions = 1;
constexpr size_t kSparseShape = 2;
constexpr size_t kEntryWeights = 3;
constexpr size_t kBagTable = 4;

int64_t row_length(const TensorInfo& table) { return table.shape.product(1, table.shape.rank()); }

void check_lookup(const Operands& operands, const TensorInfo& table) {
  const TensorInfo& numbers = operands.input(kRowNumbers);
  if (numbers.dtype != DType::int32 && numbers.dtype != DType::int64) refuse_types(operands);
  if (numbers.shape.rank() != 1 || table.shape.rank() < 2) {
    fail(ErrorCode::invalid_model,
         "its row numbers {} must have 1 axis, and its table {} at least 2",
         to_string(numbers.shape), to_string(table.shape));
  }
}

Status check_row_numbers(const EvalContext& context, const TensorInfo& table) {
  for (int64_t i = 0; i < context.input(kRowNumbers).shape[0]; ++i) {
    const int64_t row = context.integer(kRowNumbers, i);
    if (row < 0 || row >= table.shape[0]) return {"a row number is outside the table", row};
  }
  return {};
}

void check_dequantized(const Operands& operands, const TensorInfo& table) {
  const DType output = operands.output().dtype;
  if (!is_8_bit(table.dtype) || !table.is_quantized() ||
      (output != DType::float32 && output != DType::float16)) {
    refuse_types(operands);
  }
  const Quantization& quantization = table.quantization;
  if ((quantization.is_per_channel() && quantization.axis != 0) ||
      std::ranges::any_of(quantization.zero_points, [](int32_t zero) { return zero != 0; })) {
    fail(ErrorCode::unsupported,
         "its table must be quantized symmetrically, with one scale or one for each row");
  }
}

/// Where the bags of an EmbeddingBags node lie in its output.
struct Bags {
  int64_t entries;
  int64_t rank;
  int64_t length;
  int64_t count;

  explicit Bags(const Operands& operands)
      : entries(operands.input(kPositions).shape[0]),
        rank(operands.input(kPositions).shape[1]),
        length(row_length(operands.input(kBagTable))),
        count(operands.output().shape.product(0, static_cast<int>(rank) - 1)) {}

  int64_t of_entry(const EvalContext& context, int64_t entry) const {
    int64_t bag = 0;
    for (int axis = 0; axis < rank - 1; ++axis) {
      bag = bag * context.output().shape[axis] + context.integer(kPositions, entry * rank + axis);
    }
    return bag;
  }
};

Status check_positions(const EvalContext& context, const Bags& bags) {
  for (int64_t entry = 0; entry < bags.entries; ++entry) {
    for (int axis = 0; axis < bags.rank - 1; ++axis) {
      const int64_t index = context.integer(kPositions, entry * bags.rank + axis);
      if (index < 0 || index >= context.output().shape[axis]) {
        return {"a position is outside the shape of the sparse tensor", index};
      }
    }
  }
  return {};
}

struct BagWeights {
  int64_t entries = 0;
  double total = 0;
  double squares = 0;

  void add(double weight) {
    ++entries;
    total += weight;
    squares += weight * weight;
  }
  double divisor(Combiner combiner) const {
    if (entries == 0 || combiner == Combiner::sum) return 1;
    return combiner == Combiner::mean ? total : std::sqrt(squares);
  }
};

/// What the error of a sum depends on.
struct SumSize {
  double magnitude = 0;
  double inherited = 0;

  double error(const BoundContext& context, int64_t terms) const {
    return inherited + context.sum_error(terms) * (magnitude + inherited) +
           static_cast<double>(terms) * kUnderflowError;
  }
};

double divisor_error(const BoundContext& context, Combiner combiner, const BagWeights& weights,
                     const SumSize& size) {
  if (combiner == Combiner::sum) return 0;
  if (combiner == Combiner::mean) return size.error(context, weights.entries);
  // A norm moves by no more than the sum of its errors, and the root halves a relative error.
  return SumSize{weights.divisor(combiner), size.inherited}.error(context, weights.entries) +
         std::sqrt(static_cast<double>(weights.entries) * kUnderflowError);
}

std::string_view enumerator_name(Combiner value) noexcept {
  // clang-format off
  switch (value) {
    case Combiner::sum:  return "sum";
    case Combiner::mean: return "mean";
    case Combiner::norm: return "norm";
  }
  // clang-format on
  return {};
}

}  // namespace

void Embedding::infer(InferContext& context) const {
  context.expect_operands(2);
  const TensorInfo& table = context.input(1);
  check_lookup(context, table);
  if (context.output().dtype == table.dtype) {
    expect_no_channel_scales(context, 2);
  } else {
    check_dequantized(context, table);
  }
  Index dimensions = table.shape.extents();
  dimensions[0] = context.input(kRowNumbers).shape[0];
  context.output_shapes[0] = Shape(dimensions);
}

Status Embedding::evaluate(const EvalContext& context) const noexcept {
  const TensorInfo& table = context.input(1);
  if (const Status status = check_row_numbers(context, table); !status.ok()) return status;
  const int64_t length = row_length(table);
  const int64_t bytes = length * static_cast<int64_t>(dtype_size(table.dtype));
  for (int64_t i = 0; i < context.output().shape[0]; ++i) {
    const int64_t row = context.integer(kRowNumbers, i);
    if (context.output().dtype == table.dtype) {
      std::copy_n(context.in<std::byte>(1) + row * bytes, bytes,
                  context.out<std::byte>() + i * bytes);
      continue;
    }
    // Old converters gave signed values the type uint8.
    const int8_t* steps = context.in<int8_t>(1) + row * length;
    const float scale = table.quantization.scale(row);
    visit_among<float, Float16>(context.output().dtype, [&]<typename T>(T) {
      std::transform(steps, steps + length, context.out<T>() + i * length,
                     [scale](int8_t step) { return T(static_cast<float>(step) * scale); });
    });
  }
  return {};
}

void EmbeddingBags::list_attributes(Attributes& list) const {
  list.add("combiner", enumerator_name(combiner));
}

void EmbeddingBags::infer(InferContext& context) const {
  context.expect_operands(5);
  const TensorInfo& table = context.input(kBagTable);
  const TensorInfo& positions = context.input(kPositions);
  check_lookup(context, table);
  if (positions.dtype != DType::int32 || context.input(kEntryWeights).dtype != DType::float32 ||
      table.dtype != DType::float32 || context.output().dtype != DType::float32) {
    refuse_types(context);
  }
  const Shape& entries = context.input(kRowNumbers).shape;
  const int64_t rank = context.input(kSparseShape).shape.element_count();
  if (rank == 0 || positions.shape != Shape{entries[0], rank} ||
      context.input(kEntryWeights).shape != entries) {
    fail(ErrorCode::invalid_model,
         "row numbers {}, positions {} and weights {} do not describe a sparse tensor of {} axes",
         to_string(entries), to_string(positions.shape),
         to_string(context.input(kEntryWeights).shape), rank);
  }
  std::vector<int64_t> dimensions = context.known_integers(kSparseShape);
  dimensions.pop_back();
  dimensions.insert(dimensions.end(), table.shape.begin() + 1, table.shape.end());
  context.output_shapes[0] = Shape(dimensions);
}

Status EmbeddingBags::evaluate(const EvalContext& context) const noexcept {
  const int64_t elements = context.output().shape.element_count();
  const Bags bags(context);
  Status status = check_row_numbers(context, context.input(kBagTable));
  if (status.ok()) status = check_positions(context, bags);
  if (!status.ok() || elements == 0) return status;

  auto* sums = reinterpret_cast<double*>(context.scratch);
  auto* weights = reinterpret_cast<BagWeights*>(sums + elements);
  std::fill_n(sums, elements, 0.0);
  std::fill_n(weights, bags.count, BagWeights{});
  for (int64_t entry = 0; entry < bags.entries; ++entry) {
    const int64_t bag = bags.of_entry(context, entry);
    const double weight = context.in<float>(kEntryWeights)[entry];
    const float* row =
        context.in<float>(kBagTable) + context.integer(kRowNumbers, entry) * bags.length;
    weights[bag].add(weight);
    for (int64_t i = 0; i < bags.length; ++i) sums[bag * bags.length + i] += weight * row[i];
  }
  for (int64_t bag = 0; bag < bags.count; ++bag) {
    const double divisor = weights[bag].divisor(combiner);
    for (int64_t at = bag * bags.length; at < (bag + 1) * bags.length; ++at) {
      context.out<float>()[at] = static_cast<float>(sums[at] / divisor);
    }
  }
  return {};
}

void EmbeddingBags::bound(const BoundContext& context) const {
  const int64_t elements = context.output().shape.element_count();
  if (elements == 0) return;
  const Bags bags(context);
  std::vector<SumSize> sums(elements);
  std::vector<SumSize> divisors(bags.count);
  std::vector<BagWeights> weights(bags.count);
  for (int64_t entry = 0; entry < bags.entries; ++entry) {
    const int64_t bag = bags.of_entry(context, entry);
    const double weight = context.in<float>(kEntryWeights)[entry];
    const double weight_error = context.input_error(kEntryWeights, entry);
    weights[bag].add(weight);
    divisors[bag].magnitude += std::abs(weight);
    divisors[bag].inherited += weight_error;
    for (int64_t i = 0; i < bags.length; ++i) {
      const int64_t at = context.integer(kRowNumbers, entry) * bags.length + i;
      const double value = context.in<float>(kBagTable)[at];
      SumSize& sum = sums[bag * bags.length + i];
      sum.magnitude += std::abs(weight * value);
      sum.inherited +=
          product_error(weight, weight_error, value, context.input_error(kBagTable, at));
    }
  }
  for (int64_t at = 0; at < elements; ++at) {
    const int64_t bag = at / bags.length;
    const double result = std::abs(context.out<float>()[at]);
    const double slack = divisor_error(context, combiner, weights[bag], divisors[bag]);
    const double least_divisor = std::abs(weights[bag].divisor(combiner)) - slack;
    const double moved = sums[at].error(context, weights[bag].entries) + result * slack;
    context.output_errors[0][at] =
        least_divisor > 0 ? rounded_bound(result, moved / least_divisor, kRoundingError)
                          : std::numeric_limits<float>::infinity();
  }
}

int64_t EmbeddingBags::macs(const Operands& operands) const {
  const Bags bags(operands);
  return checked_multiply(bags.entries, bags.length).value_or(std::numeric_limits<int64_t>::max());
}

size_t EmbeddingBags::scratch_bytes(const Operands& operands) const {
  const auto elements = static_cast<size_t>(operands.output().shape.element_count());
  if (elements == 0) return 0;
  return elements * sizeof(double) + static_cast<size_t>(Bags(operands).count) * sizeof(BagWeights);
}

}  // namespace ferrule::ops
