#include "graph/graph_writer.h"

#include <utility>

#include "base/fail.h"
#include "graph/validate.h"

namespace ferrule {

TensorId GraphWriter::add_tensor(TensorDef tensor) {
  tensor.source_id = static_cast<int>(graph_.tensors.size());
  if (tensor.name.empty()) tensor.name = fmt::format("tensor_{}", tensor.source_id);
  return TensorId{graph_.tensors.emplace_back(std::move(tensor)).source_id};
}

TensorId GraphWriter::add_input(std::string name, TensorInfo info) {
  TensorDef tensor{std::move(name), std::move(info)};
  check_tensor(tensor);
  return graph_.inputs.emplace_back(add_tensor(std::move(tensor)));
}

TensorId GraphWriter::add_constant(std::shared_ptr<const Tensor> value) {
  return add_tensor({.info = value->info(), .constant = std::move(value)});
}

std::vector<TensorId> GraphWriter::add_operator(const std::string& type, Op op,
                                                std::vector<TensorId> inputs,
                                                const std::vector<TensorInfo>& outputs) {
  const size_t tensor_count = graph_.tensors.size();
  Node node{std::move(op), std::move(inputs), {}, static_cast<int>(graph_.operators.size())};
  for (const TensorInfo& info : outputs) node.outputs.push_back(add_tensor({.info = info}));
  graph_.operators.push_back({type, node.inputs, node.outputs});
  try {
    inference_.visit(node);
  } catch (const Error& error) {
    const std::string message = describe_failure(graph_, node, error);
    graph_.operators.pop_back();
    drop_tensors(tensor_count);
    const bool unsupported = error.code() == ErrorCode::unsupported;
    throw Error(unsupported ? ErrorCode::unsupported : ErrorCode::invalid_argument, message,
                node.source_op);
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

void GraphWriter::add_output(TensorId id, const std::string& name) {
  if (!name.empty()) graph_.tensor(id).name = name;
  graph_.outputs.push_back(id);
}

void GraphWriter::drop_tensors(size_t count) { graph_.tensors.resize(count); }

std::shared_ptr<const Module> GraphWriter::finish() const {
  auto module = std::make_shared<Module>(Module{.format = "builder"});
  module->graphs.push_back(graph_);
  refuse_unsupported(validate(*module));
  return module;
}

}  // namespace ferrule
