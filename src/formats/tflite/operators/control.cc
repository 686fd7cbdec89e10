// Subgraph calls and variables.
#include <array>

#include "formats/tflite/source.h"
#include "ops/control/subgraphs.h"
#include "ops/control/variable.h"

namespace ferrule::tflite {
namespace {

/// A negative number becomes one that no module has.
size_t graph_number(int32_t stored) { return static_cast<size_t>(int64_t{stored}); }

Op branch(const Source& source) {
  const auto options = source.options<fb::If>();
  return ops::If{graph_number(options.then_graph), graph_number(options.else_graph)};
}

Op loop(const Source& source) {
  const auto options = source.options<fb::While>();
  return ops::While{graph_number(options.condition_graph), graph_number(options.body_graph)};
}

Op call_once(const Source& source) {
  return ops::CallOnce{graph_number(source.options<fb::CallOnce>().graph)};
}

/// A composite operator is defined by its decomposition, a subgraph. Its name and attributes matter
/// only to runtimes that have a kernel for it.
Op composite(const Source& source) {
  const fb::Composite* options = source.op.later_options_as_Composite();
  if (options == nullptr) fail(ErrorCode::invalid_model, "it has no decomposition");
  return ops::Call{graph_number(options->graph())};
}

Op variable_handle(const Source& source) {
  const auto* options = source.table<fb::VariableHandle>();
  if (options == nullptr) return ops::VariableHandle{};
  const std::string container = source.reader.copy(options->container());
  const std::string name = source.reader.copy(options->name());
  return ops::VariableHandle{container.empty() ? name : container + '\0' + name};
}

Op read_variable(const Source& source) {
  if (source.node.outputs.size() != 1) fail(ErrorCode::invalid_model, "it gives one output");
  // A converter that does not know the rank declares no axes.
  const TensorDef& output = source.graph.tensor(source.node.outputs[0]);
  return ops::ReadVariable{output.free_axes == 0 && output.info.shape.rank() > 0};
}

constexpr std::array kControlOperators = {
    LoweringRule{"ASSIGN_VARIABLE", 1, plain<ops::AssignVariable>},
    LoweringRule{"CALL_ONCE", 1, call_once},
    LoweringRule{"IF", 1, branch},
    LoweringRule{"READ_VARIABLE", 1, read_variable},
    LoweringRule{"STABLEHLO_COMPOSITE", 1, composite},
    LoweringRule{"VAR_HANDLE", 1, variable_handle},
    LoweringRule{"WHILE", 1, loop},
};

}  // namespace

std::span<const LoweringRule> control_operators() { return kControlOperators; }

}  // namespace ferrule::tflite
