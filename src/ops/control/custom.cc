#include "ops/control/custom.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"

namespace ferrule::ops {
namespace {

void expect_outputs(size_t given, size_t wanted) {
  if (given != wanted) {
    fail(ErrorCode::invalid_argument, "its code gave {} outputs, and the model wants {}", given,
         wanted);
  }
}

}  // namespace

void Custom::list_attributes(Attributes& list) const {
  // `code` is a pair of functions, which no attribute can hold.
  list.add("options", std::span(reinterpret_cast<const uint8_t*>(options.data()), options.size()));
}

void Custom::infer(InferContext& context) const {
  if (!code->output_shapes) throw ValueNeeded{};
  std::vector<TensorInfo> inputs;
  inputs.reserve(context.input_count());
  for (const TensorInfo* input : context.inputs) inputs.push_back(input ? *input : Tensor().info());
  const std::vector<Shape> shapes = code->output_shapes(inputs, options);
  expect_outputs(shapes.size(), context.output_count());
  std::ranges::copy(shapes, context.output_shapes.begin());
}

void Custom::run(HostContext& context) const {
  std::vector<Tensor> inputs;
  inputs.reserve(context.inputs.size());
  for (const Value& input : context.inputs) {
    inputs.push_back(input ? Tensor::borrow(input->info(), input->bytes()) : Tensor());
  }
  const std::vector<Tensor> results = code->compute(inputs, options);
  expect_outputs(results.size(), context.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    // A result may borrow an input, or memory that kReadSlack readable bytes do not follow.
    const std::shared_ptr<Tensor> copy = context.host.allocate(results[i].info());
    std::copy_n(results[i].bytes().data(), results[i].bytes().size(), copy->mutable_bytes().data());
    context.outputs[i] = copy;
  }
}

}  // namespace ferrule::ops
