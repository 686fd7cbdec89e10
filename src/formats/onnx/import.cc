#include "formats/onnx/import.h"

#include <string>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "formats/onnx/name_scope.h"
#include "formats/protobuf.h"

namespace ferrule::onnx {
namespace {

/// Returns the problem with the first input that Ferrule cannot take, if any.
std::string add_inputs(const GraphMessage& graph, NameScope& scope) {
  std::string problem;
  for (const std::string_view encoded : graph.inputs) {
    const ValueInfo input = parse_value_info(encoded);
    // Older files list every weight as an input too.
    if (scope.defines(input.name)) continue;
    const std::string name(input.name);
    if (!input.info && problem.empty()) {
      problem = fmt::format("the model's input {} {}", quote(name), input.unsupported_reason);
    }
    try {
      scope.define(input.name, input.info ? scope.builder().add_input(name, *input.info)
                                          : scope.builder().add_unsupported_tensor(
                                                name, input.unsupported_reason));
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
  const ModelMessage model = parse_model(protobuf::as_text(file->bytes()));
  Module module{.format = "onnx", .file = file};
  for (const auto& [key, value] : model.metadata) module.metadata[std::string(key)] = value;
  lowering::Builder builder(module);
  Library library{Weights(file, builder)};
  for (const FunctionMessage& function : model.functions) {
    library.functions[{function.domain, function.name, function.overload}] = &function;
  }
  for (const auto& [name, code] : options.custom_operators) {
    if (!code.compute)
      fail(ErrorCode::invalid_argument, "the operator {} has no code", quote(name));
    library.custom_operators[name] = std::make_shared<const CustomOperator>(code);
  }

  GraphMessage graph = parse_graph(model.graph);
  const std::string name(graph.name);
  NameScope scope(library, builder, model.opsets);
  scope.add_weights(graph);
  const std::string problem = add_inputs(graph, scope);
  for (const lowering::Term output : scope.add_nodes(std::move(graph))) builder.add_output(output);
  // An unsupported input is normally reported with the operators that read it, but there may be
  // none.
  if (!problem.empty() && !builder.has_unsupported()) throw Error(ErrorCode::unsupported, problem);
  builder.finish();
  module.graphs.front().name = name;
  module.weight_files = library.weights.external_data().opened();
  return module;
}

}  // namespace ferrule::onnx
