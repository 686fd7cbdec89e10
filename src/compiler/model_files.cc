#include "compiler/model_files.h"

#include "base/file.h"

namespace ferrule {
namespace {

ConstantValue detached(const Module& module, ConstantValue constant) {
  const Tensor* value = constant.peek();
  for (const auto& file : module.weight_files) {
    if (value != nullptr && file && file->is_mapped(value->bytes())) {
      return ConstantValue::in_file(value->info(), value->bytes(), file);
    }
  }
  return constant;
}

}  // namespace

void detach_constants(Module& module) {
  for (Graph& graph : module.graphs) {
    for (TensorDef& tensor : graph.tensors) tensor.constant = detached(module, tensor.constant);
  }
  for (Module::Variable& variable : module.variables) {
    variable.initial = detached(module, variable.initial).load();
  }
}

void check_files_unchanged(const Module& module) {
  for (const auto& file : module.weight_files) file->check_unchanged();
}

}  // namespace ferrule
