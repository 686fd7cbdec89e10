#include "formats/onnx/axes.h"

#include <vector>

#include "base/fail.h"
#include "formats/lowering/builder.h"
#include "ops/movement/by_element.h"

namespace ferrule::onnx {

using lowering::Term;

int64_t list_length(Term list) {
  const std::optional<int64_t> length = list.fixed_dimension(0);
  if (!length) fail(ErrorCode::unsupported, "how many axes it lists is known only during the run");
  if (*length > int64_t{2} * kMaxRank) fail(ErrorCode::invalid_model, "it lists {} axes", *length);
  return *length;
}

Term scatter_to_axes(Term values, Term axes, int64_t rank, int64_t otherwise) {
  lowering::check_rank(rank);
  lowering::Builder& builder = values.builder();
  const Term blank = builder.integers(std::vector<int64_t>(static_cast<size_t>(rank), otherwise));
  return builder.add(ops::Scatter{0}, {blank, axes, values}, blank.info());
}

}  // namespace ferrule::onnx
