#include "bench/survey.h"

#include <memory>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "bench/measure.h"
#include "graph/validate.h"
#include "runtime/load.h"
#include "runtime/program_impl.h"

namespace ferrule {
namespace {

void survey_graph(const Graph& graph, Survey& survey) {
  for (const SourceOperator& op : graph.operators) {
    OperatorSurvey& entry = survey.operators.emplace_back(OperatorSurvey{op.type});
    for (const TensorId id : op.outputs) {
      if (id != TensorId::none) entry.outputs.push_back(make_spec(graph, id));
    }
  }
  std::set<const std::byte*> counted;  // Tensors can share a buffer.
  for (const TensorDef& tensor : graph.tensors) {
    if (tensor.constant && tensor.source_id >= 0 &&
        counted.insert(tensor.constant->bytes().data()).second) {
      survey.weight_bytes += tensor.info.byte_size();
    }
  }
}

void count_macs(const Graph& graph, Survey& survey) {
  const auto add = [](std::optional<int64_t>& total, int64_t count) {
    total = checked_add(*total, count).value_or(INT64_MAX);
  };
  survey.macs = 0;
  for (OperatorSurvey& op : survey.operators) op.macs = 0;
  for (const Node& node : graph.nodes) {
    const int64_t count = node_macs(graph, node);
    add(survey.operators[static_cast<size_t>(node.source_op)].macs, count);
    add(survey.macs, count);
  }
}

BackendSurvey survey_backend(const Program& program) {
  const Plan& plan = program.impl().main_plan();
  const auto workers = static_cast<size_t>(program.impl().scheduler().workers());
  BackendSurvey backend{
      .name = program.impl().options().backend,
      .isa = program.isa(),
      .steps = plan.steps.size(),
      .weight_bytes = program.weight_bytes(),
      .arena_bytes = plan.arena_bytes,
      .live_bytes = plan.live_bytes,
      .scratch_bytes = plan.shared_scratch_bytes + workers * plan.worker_scratch_bytes};
  for (const Step& step : plan.steps) {
    if (step.fallback_reason.empty()) continue;
    for (const int op : source_operators(*plan.graph, step)) {
      if (backend.fallbacks.empty() || backend.fallbacks.back().op != op) {
        backend.fallbacks.push_back({op, step.fallback_reason});
      }
    }
  }
  return backend;
}

}  // namespace

Survey survey_model(const std::filesystem::path& path, const CompileOptions& options) {
  Survey survey;
  const Model model = load_model(path, &survey.unsupported);
  survey.format = model.module().format;
  survey.signatures = model.signatures();
  if (!survey.unsupported.empty()) {
    survey.inputs = model.inputs();
    survey.outputs = model.outputs();
    survey_graph(model.module().graphs.front(), survey);
    return survey;
  }

  const Program program = model.compile(options);
  survey.inputs = program.inputs();
  survey.outputs = program.outputs();
  survey_graph(program.impl().source_graph(), survey);
  count_macs(program.impl().source_graph(), survey);
  survey.backends.push_back(survey_backend(program));
  for (const std::string& name : devices().backends) {
    if (name == options.backend) continue;
    CompileOptions other = options;
    other.backend = name;
    other.fallback = true;
    survey.backends.push_back(survey_backend(model.compile(other)));
  }
  return survey;
}

}  // namespace ferrule
