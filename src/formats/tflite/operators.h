#pragma once

#include <string>

#include "formats/tflite/reader.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// The operator's type as messages show it: "CONV_2D", "BUILTIN_300", or a custom operator's name.
std::string operator_type(const fb::OperatorCode& code);

/// Sets the attributes of `node`, which comes with the file's operands, and puts its inputs in the
/// order that its op expects. Throws `unsupported` with the reason when there is no rule for the
/// operator.
void translate_operator(Reader& reader, const fb::OperatorCode& code, const fb::Operator& op,
                        const Graph& graph, Node& node);

bool is_custom(const fb::OperatorCode& code);
/// Whether the operator stores new values in the variable tensors among its inputs.
bool changes_variables(const fb::OperatorCode& code);

}  // namespace ferrule::tflite
