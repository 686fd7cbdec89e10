#include "ops/core/unsupported.h"

#include "ferrule/error.h"

namespace ferrule::ops {

void Unsupported::infer(InferContext& /*context*/) const {
  throw Error(ErrorCode::unsupported, reason);
}

Status Unsupported::evaluate(const EvalContext& /*context*/) const noexcept {
  return {"the operator is not supported"};
}

}  // namespace ferrule::ops
