#include "ops/classical/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"

namespace ferrule::ops {
namespace {

template <typename T>
uint32_t leaf_for(const std::vector<Branch<T>>& branches, uint32_t at, const T* row) noexcept {
  while (branches[at].next[0] != at) at = branches[at].step(row);
  return branches[at].next[1];
}

}  // namespace

void Forest::start(double* totals) const noexcept {
  // An extreme starts as NaN, which any vote replaces.
  std::fill_n(totals, bases.size(),
              aggregate <= Aggregate::sum ? 0 : std::numeric_limits<double>::quiet_NaN());
}

void Forest::finish(const double* totals, DType dtype, std::byte* output,
                    size_t row) const noexcept {
  const double divisor = aggregate == Aggregate::average ? static_cast<double>(roots.size()) : 1;
  visit_among<float, double>(dtype, [&]<typename T>(T) {
    T* const results = reinterpret_cast<T*>(output) + row * bases.size();
    for (size_t i = 0; i < bases.size(); ++i) {
      const bool has_no_vote = aggregate > Aggregate::sum && std::isnan(totals[i]);
      results[i] = static_cast<T>((has_no_vote ? 0 : totals[i] / divisor) + bases[i]);
    }
  });
}

void TreeEnsemble::list_attributes(Attributes& list) const {
  list.add("trees", forest->roots.size());
  list.add("targets", forest->bases.size());
  // Its nodes are too many to list, and its address tells it from every other.
  list.add("identity", reinterpret_cast<uintptr_t>(forest.get()));
}

void TreeEnsemble::infer(InferContext& context) const {
  context.expect_operands(1);
  const TensorInfo& rows = context.input(0);
  const DType result = context.output().dtype;
  if (rows.dtype != (forest->branches.index() == 0 ? DType::float32 : DType::float64) ||
      (result != DType::float32 && result != DType::float64)) {
    refuse_types(context);
  }
  if (rows.shape.rank() != 2 || rows.shape[1] < forest->features) {
    fail(ErrorCode::invalid_model, "its trees read rows of {} features, and are given {}",
         forest->features, to_string(rows.shape));
  }
  context.output_shapes[0] = Shape{rows.shape[0], std::ssize(forest->bases)};
}

size_t TreeEnsemble::scratch_bytes(const Operands& /*operands*/) const {
  return forest->bases.size() * sizeof(double);
}

int64_t TreeEnsemble::macs(const Operands& operands) const {
  const int64_t rows = operands.input(0).shape[0];
  return std::min(rows, std::numeric_limits<int64_t>::max() / (forest->steps + 1)) * forest->steps;
}

Status TreeEnsemble::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.input(0).shape;
  auto* const totals = reinterpret_cast<double*>(context.scratch);
  visit_among<float, double>(context.input(0).dtype, [&]<typename T>(T) {
    const auto& branches = *std::get_if<std::vector<Branch<T>>>(&forest->branches);
    for (int64_t row = 0; row < shape[0]; ++row) {
      forest->start(totals);
      for (const uint32_t root : forest->roots) {
        forest->count_leaf(leaf_for(branches, root, context.in<T>(0) + row * shape[1]), totals);
      }
      forest->finish(totals, context.output().dtype, context.output_data[0],
                     static_cast<size_t>(row));
    }
  });
  return {};
}

void TreeEnsemble::bound(const BoundContext& context) const { bound_choices(context); }

}  // namespace ferrule::ops
