#include "delegate/kernel.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/fail.h"

namespace ferrule::compat {
namespace {

Shape shape_of(const litert::Tensor& tensor) {
  Index dimensions;
  for (const int32_t dimension : litert::values_of(tensor.dimensions))
    dimensions.push_back(dimension);
  return Shape(dimensions);
}

void resize(litert::Context& context, litert::Tensor& tensor, const Shape& shape) {
  const std::vector<int32_t> dimensions(shape.begin(), shape.end());
  if (!std::ranges::equal(dimensions, shape) ||
      context.resize_tensor(&context, &tensor, litert::make_array<int32_t>(dimensions).release()) !=
          litert::Status::ok) {
    fail(ErrorCode::over_limit, "the interpreter cannot hold a result of shape {}",
         to_string(shape));
  }
}

void copy_into(litert::Tensor& tensor, const Tensor& value) {
  if (value.bytes().size() != tensor.byte_size)
    fail(ErrorCode::invalid_model, "a result of {} does not fit its tensor of {} bytes",
         to_string(value.info()), tensor.byte_size);
  std::ranges::copy(value.bytes(), tensor.data);
}

}  // namespace

DelegateKernel::DelegateKernel(std::shared_ptr<const Subgraph> subgraph,
                               const litert::Replaced& replaced, CompileOptions options)
    : subgraph_(std::move(subgraph)),
      nodes_(replaced.nodes->values().begin(), replaced.nodes->values().end()),
      options_(std::move(options)),
      outputs_(replaced.outputs->values().begin(), replaced.outputs->values().end()) {}

void DelegateKernel::compile(const litert::Context& context) {
  std::optional<Program> program;
  if (program_) {
    std::vector<Shape> shapes;
    shapes.reserve(inputs_.size());
    for (const int32_t tensor : inputs_) shapes.push_back(shape_of(context.tensors[tensor]));
    const auto own_shape = [](const TensorSpec& input) { return input.info.shape; };
    if (execution_ && std::ranges::equal(shapes, program_->inputs(), {}, {}, own_shape)) return;
    execution_.reset();
    program = resized_if_possible(*program_, shapes);
  }
  if (!program) {
    DescribedNodes described = subgraph_->describe(context, nodes_, outputs_);
    program = described.model.compile(options_);
    inputs_ = std::move(described.inputs);
    variables_ = std::move(described.variables);
  }
  program_ = std::move(program);
  addresses_.clear();
  execution_.emplace(*program_);
}

void DelegateKernel::prepare(litert::Context& context) {
  compile(context);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorSpec& output = program_->outputs()[i];
    litert::Tensor& tensor = context.tensors[outputs_[i]];
    if (!output.is_dynamic) {
      resize(context, tensor, output.info.shape);
    } else if (tensor.allocation != litert::Allocation::dynamic) {
      tensor.allocation = litert::Allocation::dynamic;
      tensor.data = nullptr;
    }
  }
}

/// The interpreter seldom moves its tensors, and a tiny model would notice being bound in each
/// call.
void DelegateKernel::bind(const litert::Context& context) {
  const auto address_of = [&](int32_t tensor) { return context.tensors[tensor].data; };
  const std::span known(addresses_);
  if (!known.empty() &&
      std::ranges::equal(known.first(inputs_.size()), inputs_, {}, {}, address_of) &&
      std::ranges::equal(known.subspan(inputs_.size()), outputs_, {}, {}, address_of)) {
    return;
  }
  addresses_.clear();
  execution_->unbind();
  std::vector<const std::byte*> addresses;
  const auto memory_of = [&](int32_t number) {
    const litert::Tensor& tensor = context.tensors[number];
    if (tensor.data == nullptr && tensor.byte_size > 0)
      fail(ErrorCode::invalid_input, "tensor {} has no memory", number);
    return std::span(tensor.data, tensor.byte_size);
  };
  for (int i = 0; const int32_t tensor : inputs_) {
    execution_->bind_input(i++, memory_of(tensor));
    addresses.push_back(address_of(tensor));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!program_->outputs()[i].is_dynamic)
      execution_->bind_output(static_cast<int>(i), memory_of(outputs_[i]));
    addresses.push_back(address_of(outputs_[i]));
  }
  addresses_ = std::move(addresses);
}

void DelegateKernel::invoke(litert::Context& context) {
  if (!execution_) fail(ErrorCode::invalid_argument, "the tensors must be allocated first");
  bind(context);
  execution_->run();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!program_->outputs()[i].is_dynamic) continue;
    const Tensor& value = execution_->peek_output(static_cast<int>(i));
    resize(context, context.tensors[outputs_[i]], value.shape());
    copy_into(context.tensors[outputs_[i]], value);
  }
  for (auto i = static_cast<int>(outputs_.size()); const int32_t tensor : variables_)
    copy_into(context.tensors[tensor], execution_->peek_output(i++));
}

}  // namespace ferrule::compat
