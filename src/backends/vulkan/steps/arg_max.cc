// The position of the largest or smallest value, found in passes that each narrow the candidates.
#include <algorithm>

#include "backends/vulkan/steps/step_maker.h"
#include "base/arithmetic.h"
#include "ops/movement/common.h"
#include "ops/reduction/reduce.h"

namespace ferrule::vulkan {
namespace {

/// Enough for the classes of a segmentation in one pass, and few enough to spread a long row.
constexpr int kCandidatesPerPart = 64;

Refusal refuse_arg_max(const Candidate& candidate) {
  if (!host_format(candidate.input(0).dtype)) return candidate.refuse_types();
  if (!candidate.has_constants_from(1)) return "its axis is known only at run time";
  return std::nullopt;
}

std::string make_arg_max(StepBuilder& builder, const Node& node) {
  const TensorInfo& input = builder.info(node.inputs[0]);
  const Shape& shape = input.shape;
  const int axis = narrow(
      ops::movement::wrap_axis(constant_integers(builder.graph(), node, 1)[0], shape.rank()));
  ArgMaxParameters p{.outer = narrow(shape.product(0, axis)),
                     .dimension = narrow(shape[axis]),
                     .inner = narrow(shape.product(axis + 1, shape.rank())),
                     .candidates = narrow(shape[axis]),
                     .better = node.op.get<ops::ArgMax>().smallest ? kLess : kGreater};
  Operand winners;
  const auto pass = [&](const Operand& to, int parts) {
    p.parts = parts;
    p.part_length = std::min(p.candidates, kCandidatesPerPart);
    builder.dispatch({{"arg_max"},
                      {flag(input.dtype == DType::float32)},
                      {to, builder.input(node.inputs[0]), winners},
                      parameter_bytes(p),
                      groups_for(to.elements),
                      p.part_length});
    winners = to;
    p.candidates = parts;
  };
  // An axis that varies always gets a first pass, whose pipeline longer ones will need.
  for (bool must = !builder.is_fixed(node.inputs[0], axis);
       must || p.candidates > kCandidatesPerPart; must = false) {
    const int parts = divide_up(p.candidates, kCandidatesPerPart);
    pass(builder.temporary(int64_t{p.outer} * parts * p.inner), parts);
  }
  pass(builder.output(node.outputs[0]), 1);
  return "arg max";
}

}  // namespace

const StepMaker kArgMaxes = {[](const Op& op) { return op.is<ops::ArgMax>(); }, refuse_arg_max,
                             make_arg_max};

}  // namespace ferrule::vulkan
