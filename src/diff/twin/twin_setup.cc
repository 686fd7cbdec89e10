#include "diff/twin/twin_setup.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/program_impl.h"
#include "compiler/specialize.h"
#include "ops/linear/blockwise.h"

namespace ferrule::verify {
namespace {

/// The types in which a model holds real numbers. Some 8-bit weights have their scales elsewhere.
std::set<DType> number_types(const Module& module) {
  std::set<DType> types;
  for (const Graph& graph : module.graphs) {
    for (const TensorDef& tensor : graph.tensors) {
      const bool is_narrow_weight = tensor.constant && tensor.info.shape.rank() > 1 &&
                                    dtype_size(tensor.info.dtype) == 1 &&
                                    tensor.info.dtype != DType::boolean;
      if (is_float(tensor.info.dtype) || tensor.info.is_quantized() || is_narrow_weight) {
        types.insert(tensor.info.dtype);
      }
    }
  }
  return types;
}

/// The ways in which layers hold and multiply weights in blocks, which the types alone do not tell.
std::set<std::tuple<int64_t, int64_t, ops::BlockInput>> block_formats(const Module& module) {
  std::set<std::tuple<int64_t, int64_t, ops::BlockInput>> formats;
  for (const Graph& graph : module.graphs) {
    for (const Node& node : graph.nodes) {
      if (const auto* layer = node.op.as<ops::BlockwiseFullyConnected>()) {
        formats.emplace(layer->format.bits, layer->format.block, layer->input);
      }
    }
  }
  return formats;
}

/// The twin's inputs in the order of the original's, if both have the same names, each once.
std::vector<TensorId> paired_by_name(const Graph& original, const Graph& twin) {
  std::map<std::string, TensorId> unpaired;
  for (const TensorId id : twin.inputs) unpaired.emplace(twin.tensor(id).name, id);
  std::vector<TensorId> paired;
  for (const TensorId id : original.inputs) {
    const auto found = unpaired.extract(original.tensor(id).name);
    if (!found) return twin.inputs;
    paired.push_back(found.mapped());
  }
  return paired.size() == twin.inputs.size() ? paired : twin.inputs;
}

}  // namespace

Model with_inputs_in_order(const Model& twin, const Model& original) {
  const Graph& graph = twin.module().graphs.front();
  std::vector<TensorId> inputs = paired_by_name(original.module().graphs.front(), graph);
  if (inputs == graph.inputs) return twin;
  auto module = std::make_shared<Module>(twin.module());
  module->graphs.front().inputs = std::move(inputs);
  return Model(std::move(module));
}

bool is_lossy(const Module& original, const Module& twin) {
  return number_types(original) != number_types(twin) ||
         block_formats(original) != block_formats(twin);
}

bool has_integer_numbers(const Module& module) {
  return std::ranges::any_of(number_types(module), [](DType dtype) { return !is_float(dtype); });
}

Program compile_twin(const Comparison& comparison) {
  const ProgramImpl& program = comparison.program.impl();
  CompileOptions options{.backend = "reference",
                         .threads = 1,
                         .signature = program.options().signature,
                         .max_memory = program.options().max_memory,
                         .max_iterations = program.options().max_iterations};
  const Module& module = comparison.twin->module();
  const Signature signature = choose_signature(module, options.signature);
  const Graph& declared = *program.compiler()->entry();
  for (size_t i = 0; i < std::min(declared.inputs.size(), signature.inputs.size()); ++i) {
    const Shape& shape = program.inputs()[i].info.shape;
    const auto& [name, id] = signature.inputs[i];
    if (shape == declared.info(declared.inputs[i]).shape &&
        !fits_free_axes(module.graphs[signature.graph].tensor(id), shape)) {
      continue;
    }
    const bool is_unique = std::ranges::count(signature.inputs, name, &Signature::Port::name) == 1;
    options.shapes[is_unique ? name : std::to_string(i)] = shape;
  }
  return comparison.twin->compile(options);
}

}  // namespace ferrule::verify
