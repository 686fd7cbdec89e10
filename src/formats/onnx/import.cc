#include "formats/onnx/import.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "formats/onnx/contents.h"
#include "formats/onnx/name_scope.h"
#include "formats/onnx/ort_file.h"
#include "formats/protobuf.h"

namespace ferrule::onnx {
namespace {

/// Older files had to list every weight as an input too.
constexpr int64_t kFirstVersionWithDefaults = 4;

void declare(Term term, const ValueInfo& port) {
  ValueType type =
      term.contents() != nullptr ? term.contents()->type : ValueType{.element = term.dtype()};
  // A loop's optional sequence may end as a plain one, which has the same packed form.
  if (type.is_list() && port.info && port.info->contents)
    type.kind = port.info->contents->type.kind;
  parse_axes(port.shape, type);
  term.builder().declare(term, std::move(type));
}

/// The weights that are also inputs.
std::vector<TensorId> declare_default_inputs(const GraphMessage& graph, const NameScope& scope) {
  std::vector<TensorId> defaults;
  for (const std::string_view encoded : graph.inputs) {
    const ValueInfo input = parse_value_info(encoded);
    if (!input.info || input.info->contents || !scope.defines(input.name)) continue;
    declare(scope.find(input.name), input);
    defaults.push_back(scope.find(input.name).id());
  }
  return defaults;
}

/// Those that the caller overrides come last.
void order_inputs(GraphMessage& graph, const LoadOptions& options) {
  std::ranges::stable_partition(graph.inputs, [&](std::string_view encoded) {
    return std::ranges::count(options.overrides, parse_value_info(encoded).name) == 0;
  });
}

void add_outputs(const Terms& results, std::span<const std::string_view> declared) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Term result = results[i];
    if (result.contents() != nullptr && result.contents()->narrow_type != 0 &&
        !result.builder().has_unsupported()) {
      fail(ErrorCode::unsupported, "output {} of the graph {}", i,
           describe_contents(*result.contents()));
    }
    const bool is_input =
        result.builder().producer(result) == nullptr && !result.builder().stored(result);
    if (!is_input) declare(result, parse_value_info(declared[i]));
    result.builder().add_output(result);
  }
}

/// An operator's options lie in `encoded`, which its code therefore keeps.
void add_custom_operators(const LoadOptions& options,
                          const std::shared_ptr<const FileBytes>& encoded, Library& library) {
  for (const auto& [name, code] : options.custom_operators) {
    if (!code.compute)
      fail(ErrorCode::invalid_argument, "the operator {} has no code", quote(name));
    const auto held = std::make_shared<std::pair<CustomOperator, std::shared_ptr<const FileBytes>>>(
        code, encoded);
    library.custom_operators[name] = {held, &held->first};
  }
}

/// Returns the problem with the first input that Ferrule cannot take, if any.
std::string add_inputs(const GraphMessage& graph, NameScope& scope) {
  std::string problem;
  for (const std::string_view encoded : graph.inputs) {
    const ValueInfo input = parse_value_info(encoded);

    if (scope.defines(input.name)) continue;
    const std::string name(input.name);
    if (!input.info && problem.empty()) {
      problem = fmt::format("the model's input {} {}", quote(name), input.unsupported_reason);
    }
    try {
      scope.define(input.name, input.info ? scope.builder().add_input(name, *input.info)
                                          : scope.builder().add_unsupported_tensor(
                                                name, input.unsupported_reason));
      if (!name.empty()) declare(scope.find(input.name), input);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      throw Error(ErrorCode::invalid_model, fmt::format("input {}: {}", quote(name), error.what()),
                  std::nullopt, name);
    }
  }
  return problem;
}

}  // namespace

bool starts_like_model(std::span<const std::byte> bytes) noexcept {
  constexpr std::byte kVersionKey{0x08};
  return bytes.size() >= 2 && bytes[0] == kVersionKey && bytes[1] > std::byte{0} &&
         bytes[1] < std::byte{64};
}

Module import_module(const std::shared_ptr<const FileBytes>& file, const LoadOptions& options) {
  const bool is_ort = is_ort_file(file->bytes());
  const std::shared_ptr<const FileBytes> encoded =
      is_ort ? ort_to_onnx(*file, /*copies_weights=*/false) : file;
  const ModelMessage model = parse_model(protobuf::as_text(encoded->bytes()));
  Module module{.format = "onnx", .file = file, .provenance = model.provenance};
  for (const auto& [key, value] : model.metadata) module.metadata[std::string(key)] = value;
  lowering::Builder builder(module);
  Library library{
      Weights(encoded, is_ort ? ExternalData(file) : ExternalData(file->path()), builder)};
  for (const FunctionMessage& function : model.functions) {
    library.functions[{function.domain, function.name, function.overload}] = &function;
  }
  add_custom_operators(options, encoded, library);

  GraphMessage graph = parse_graph(model.graph);
  module.provenance.graph_name = graph.name;
  module.provenance.graph_description = graph.description;
  NameScope scope(library, builder, model.opsets);
  scope.add_weights(graph, options.overrides);
  if (model.format_version >= kFirstVersionWithDefaults)
    module.default_inputs = declare_default_inputs(graph, scope);
  order_inputs(graph, options);
  const std::string problem = add_inputs(graph, scope);
  const std::vector<std::string_view> outputs = graph.outputs;
  add_outputs(scope.add_nodes(std::move(graph)), outputs);
  // An unsupported input is normally reported with the operators that read it, but there may be
  // none.
  if (!problem.empty() && !builder.has_unsupported()) throw Error(ErrorCode::unsupported, problem);
  builder.finish();
  module.graphs.front().name = module.provenance.graph_name;
  module.weight_files = library.weights.external_data().opened();
  module.has_random_operators = library.has_random_operators;
  return module;
}

}  // namespace ferrule::onnx
