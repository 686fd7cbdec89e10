#include "ferrule/model.h"

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "arrays.h"
#include "base/fail.h"
#include "base/file.h"
#include "bindings.h"
#include "compiler/load.h"
#include "compiler/precision.h"
#include "graph/graph.h"

namespace ferrule::python {
namespace {

std::map<std::string, Shape> to_shapes(const nb::dict& shapes) {
  std::map<std::string, Shape> result;
  for (const auto [name, shape] : shapes) result.emplace(from_text(name), to_shape(shape));
  return result;
}

/// The functions are borrowed from the Python Model, which every object that can call them keeps
/// alive. A reference from here would hide cycles from the garbage collector.
CustomOperator to_custom_operator(nb::handle compute, nb::handle output_shapes) {
  CustomOperator custom;
  custom.compute = [compute](std::span<const Tensor> inputs, std::span<const std::byte> options) {
    const WithGil gil;
    return to_tensors(compute(to_arrays(inputs), to_bytes(options)));
  };
  if (output_shapes.is_none()) return custom;
  custom.output_shapes = [output_shapes](std::span<const TensorInfo> inputs,
                                         std::span<const std::byte> options) {
    const WithGil gil;
    nb::list input_shapes;
    for (const TensorInfo& input : inputs) input_shapes.append(to_tuple(input.shape.extents()));
    std::vector<Shape> shapes;
    for (const nb::handle shape : output_shapes(input_shapes, to_bytes(options))) {
      shapes.push_back(to_shape(shape));
    }
    return shapes;
  };
  return custom;
}

LoadOptions to_load_options(const nb::dict& custom_operators) {
  LoadOptions options;
  for (const auto [name, functions] : custom_operators) {
    options.custom_operators[from_text(name)] = to_custom_operator(functions[0], functions[1]);
  }
  return options;
}

Model load_model_file(const nb::bytes& path, const nb::dict& custom_operators,
                      bool run_from_mapping) {
  const std::filesystem::path name = to_path(path);
  LoadOptions options = to_load_options(custom_operators);
  options.run_from_mapping = run_from_mapping;
  const WithoutGil released;
  return Model::load(name, options);
}

Model load_model_bytes(nb::handle content, const nb::dict& custom_operators) {
  const Array array(content);
  const LoadOptions options = to_load_options(custom_operators);
  const WithoutGil released;
  return Model::load(array.bytes(), options);
}

Model with_overrides(const Model& model, const nb::list& names, const nb::dict& custom_operators,
                     bool run_from_mapping) {
  LoadOptions options = to_load_options(custom_operators);
  options.run_from_mapping = run_from_mapping;
  for (const nb::handle name : names) options.overrides.push_back(from_text(name));
  const WithoutGil released;
  return reload_model(model, options);
}

nb::tuple provenance_of(const Model& model) {
  const Provenance given = model.provenance();
  return nb::make_tuple(to_text(given.producer), to_text(given.domain), to_text(given.description),
                        to_text(given.graph_name), to_text(given.graph_description),
                        given.version ? nb::object(nb::int_(*given.version)) : nb::none());
}

nb::object type_fields(const ValueType* type) {
  if (type == nullptr) return nb::none();
  return nb::make_tuple(
      static_cast<int>(type->kind), to_numpy(type->element),
      type->dimensions ? nb::object(to_tuple(*type->dimensions)) : nb::none(),
      to_texts(type->axis_names),
      type->labels.empty() ? to_list(type->class_numbers) : to_texts(type->labels));
}

nb::dict metadata_of(const Model& model) {
  nb::dict texts;
  for (const auto& [key, value] : model.metadata()) texts[to_text(key)] = to_text(value);
  return texts;
}

Program compile(const Model& model, nb::handle options) {
  const CompileOptions converted = to_compile_options(options);
  const WithoutGil released;
  return model.compile(converted);
}

Program resized(const Program& program, const nb::dict& shapes) {
  const std::map<std::string, Shape> converted = to_shapes(shapes);
  const WithoutGil released;
  return program.resized(converted);
}

}  // namespace

nb::object to_python(const TensorSpec& spec) {
  const Quantization& quantization = spec.info.quantization;
  return nb::make_tuple(spec.id, to_text(spec.name), to_numpy(spec.info.dtype),
                        to_tuple(spec.info.shape.extents()), to_tuple(spec.shape_signature),
                        to_list(quantization.scales), to_list(quantization.zero_points),
                        quantization.axis, spec.is_dynamic, type_fields(spec.type.get()));
}

nb::list to_python(const std::vector<TensorSpec>& specs) {
  nb::list list;
  for (const TensorSpec& spec : specs) list.append(to_python(spec));
  return list;
}

CompileOptions to_compile_options(nb::handle options) {
  CompileOptions result{
      .backend = from_text(options.attr("backend")),
      .threads = to_integer<int>(options.attr("threads"), "threads"),
      .isa = from_text(options.attr("isa")),
      .signature = from_text(options.attr("signature")),
      .shapes = to_shapes(nb::cast<nb::dict>(options.attr("shapes"))),
      .optimize = nb::cast<bool>(options.attr("optimize")),
      .fallback = nb::cast<bool>(options.attr("fallback")),
      .max_memory = to_integer<size_t>(options.attr("max_memory"), "max_memory"),
      .max_iterations = to_integer<int64_t>(options.attr("max_iterations"), "max_iterations"),
      .device = from_text(options.attr("device")),
      .precision = parse_precision(from_text(options.attr("precision"))),
      .cache_dir = to_path(nb::cast<nb::bytes>(options.attr("cache_dir")))};
  if (const nb::object seed = options.attr("seed"); !seed.is_none())
    result.seed = nb::cast<uint64_t>(seed);
  for (const nb::handle pair : options.attr("assign")) {
    result.assign.push_back({from_text(pair[0]), from_text(pair[1])});
  }
  for (const nb::handle pair : options.attr("backend_options")) {
    result.backend_options[from_text(pair[0])] = from_text(pair[1]);
  }
  for (const nb::handle operators : options.attr("keep_fp32")) {
    result.keep_fp32.push_back(from_text(operators));
  }
  return result;
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load_file", load_model_file)
      .def_static("load_bytes", load_model_bytes)
      .def("compile", compile)
      .def("with_overrides", with_overrides)
      .def("metadata", metadata_of)
      .def("provenance", provenance_of)
      .def("default_inputs", [](const Model& self) { return to_python(self.default_inputs()); })
      .def("has_state", &Model::has_state)
      .def("content", [](const Model& self) { return to_bytes(self.module().file->bytes()); })
      .def("inputs", [](const Model& self) { return to_python(self.inputs()); })
      .def("outputs", [](const Model& self) { return to_python(self.outputs()); })
      .def("operators", [](const Model& self) { return to_texts(self.operators()); })
      .def("signatures", [](const Model& self) { return to_texts(self.signatures()); });

  nb::class_<Program>(module, "Program")
      .def("resized", resized)
      .def("inputs", [](const Program& self) { return to_python(self.inputs()); })
      .def("outputs", [](const Program& self) { return to_python(self.outputs()); })
      .def("isa", [](const Program& self) { return to_text(self.isa()); })
      .def("fallback_ops", [](const Program& self) { return to_list(self.fallback_ops()); })
      .def("operator_count", &Program::operator_count)
      .def("threads", &Program::threads)
      .def("weight_bytes", &Program::weight_bytes)
      .def("arena_bytes", &Program::arena_bytes);

  module.def("devices", [] {
    const Devices found = devices();
    nb::list gpus;
    for (const Gpu& gpu : found.gpus) {
      gpus.append(nb::make_tuple(to_text(gpu.name), to_text(gpu.kind), to_text(gpu.api_version),
                                 gpu.fp16, gpu.unified_memory, gpu.memory_bytes));
    }
    return nb::make_tuple(to_texts(found.backends), to_texts(found.isas), gpus);
  });
}

}  // namespace ferrule::python
