#include "graph/symbolic/shape_values.h"

#include "graph/symbolic/shape_program.h"
#include "ops/core/attributes.h"

namespace ferrule::ops {

void ShapeValues::list_attributes(Attributes& list) const {
  std::vector<int64_t> examples;
  examples.reserve(elements.size());
  for (const Dim element : elements) examples.push_back(element.example());
  list.add("examples", examples);
}

void ShapeValues::infer(InferContext& context) {
  context.expect_operands(0);
  context.output_shapes[0] = context.output().shape;
}

Status ShapeValues::evaluate(const EvalContext& context) const noexcept {
  store_elements(elements, {}, context.output().dtype, context.output_data[0]);
  return {};
}

}  // namespace ferrule::ops
