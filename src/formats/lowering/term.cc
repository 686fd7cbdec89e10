#include "formats/lowering/term.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/lowering/builder_state.h"
#include "ops/movement/common.h"
#include "tensor/convert.h"

namespace ferrule::lowering {

void check_rank(int64_t rank) {
  if (rank < 0) fail(ErrorCode::invalid_model, "an input has too few axes");
  if (rank > kMaxRank) {
    fail(ErrorCode::unsupported, "it needs a tensor of {} axes, and the most is {}", rank,
         kMaxRank);
  }
}

PartialInfo PartialInfo::of_rank(DType dtype, int64_t rank) {
  check_rank(rank);
  return {dtype, Index::filled(static_cast<int>(rank), kFree)};
}

PartialInfo common_info(const PartialInfo& a, const PartialInfo& b) {
  if (!a.dimensions || !b.dimensions || a.dimensions->rank() != b.dimensions->rank())
    return {.dtype = a.dtype, .contents = a.contents};
  Index dimensions = *a.dimensions;
  for (int axis = 0; axis < dimensions.rank(); ++axis) {
    if (dimensions[axis] != (*b.dimensions)[axis]) dimensions[axis] = kFree;
  }
  return {.dtype = a.dtype, .dimensions = dimensions, .contents = a.contents};
}

const PartialInfo& Term::info() const noexcept { return builder_->state_of(id_).info; }

int Term::rank() const {
  if (const std::optional<Index>& dimensions = info().dimensions) return dimensions->rank();
  // A rank that is missing after an unsupported operator is that operator's fault. Builder drops an
  // `invalid_model` error about a guessed input, so only that operator is reported.
  const char* const problem =
      "the rank of an input is known only during the run; export the model with its shapes";
  if (builder_->is_guessed(*this)) throw Error(ErrorCode::invalid_model, problem);
  throw UnknownRank(ErrorCode::unsupported, problem);
}

int Term::axis(int64_t given) const { return ops::movement::checked_axis(given, rank()); }

std::optional<int64_t> Term::fixed_dimension(int64_t axis) const {
  const std::optional<Index>& dimensions = info().dimensions;
  if (!dimensions) return std::nullopt;
  const int64_t dimension = (*dimensions)[this->axis(axis)];
  return dimension == kFree ? std::nullopt : std::optional(dimension);
}

std::optional<Shape> Term::fixed_shape() const {
  const std::optional<Index>& dimensions = info().dimensions;
  if (!dimensions || std::ranges::count(*dimensions, kFree) > 0) return std::nullopt;
  return Shape(*dimensions);
}

bool Term::is_constant() const noexcept { return builder_->state_of(id_).is_constant; }

const Tensor* Term::value() const { return builder_->value(id_); }

std::optional<std::vector<int64_t>> Term::integers() const {
  if (is_float(dtype()) || dtype() == DType::complex64) {
    fail(ErrorCode::invalid_model, "an input is {} and must hold integers", to_string(dtype()));
  }
  const Tensor* known = value();
  if (known == nullptr) return std::nullopt;
  builder_->charge(known->element_count() * sizeof(int64_t));
  std::vector<int64_t> values(known->element_count());
  convert_elements(dtype(), known->bytes().data(), DType::int64, values.data(), values.size());
  return values;
}

std::optional<double> Term::number() const {
  const std::optional<Shape> shape = fixed_shape();
  const Tensor* known = shape && shape->element_count() == 1 ? value() : nullptr;
  return known == nullptr ? std::nullopt : std::optional(stored_values(*known)[0]);
}

}  // namespace ferrule::lowering
