#include "diff/twin/twin_setup.h"

#include <algorithm>
#include <set>
#include <string>

#include "compiler/program_impl.h"
#include "compiler/specialize.h"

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

}  // namespace

bool is_lossy(const Module& original, const Module& twin) {
  return number_types(original) != number_types(twin);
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
