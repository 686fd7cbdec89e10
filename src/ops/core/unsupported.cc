#include "ops/core/unsupported.h"

#include "ferrule/error.h"
#include "ops/core/attributes.h"

namespace ferrule::ops {

void Unsupported::list_attributes(Attributes& list) const { list.add("reason", reason); }

void Unsupported::infer(InferContext& /*context*/) const {
  throw Error(ErrorCode::unsupported, reason);
}

Status Unsupported::evaluate(const EvalContext& /*context*/) const noexcept {
  return {"the operator is not supported"};
}

}  // namespace ferrule::ops
