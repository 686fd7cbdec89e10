#include "bench/survey.h"

#include <memory>
#include <set>
#include <utility>

#include "backends/reference/reference_backend.h"
#include "backends/registry.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "bench/measure.h"
#include "compiler/load.h"
#include "compiler/program_impl.h"
#include "graph/validate.h"

namespace ferrule {
namespace {

void survey_graph(const Graph& graph, Survey& survey) {
  for (const SourceOperator& op : graph.operators) {
    OperatorSurvey& entry = survey.operators.emplace_back(OperatorSurvey{op.type, op.name});
    for (const TensorId id : op.outputs) {
      if (id != TensorId::none) entry.outputs.push_back(make_spec(graph, id));
    }
  }
  std::set<const void*> counted;  // Tensors can share a buffer.
  for (const TensorDef& tensor : graph.tensors) {
    if (tensor.constant && tensor.source_id >= 0 &&
        counted.insert(tensor.constant.identity()).second) {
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
  const ScratchSize scratch = largest_scratch(plan);
  BackendSurvey::Sizes sizes{.weight_bytes = program.weight_bytes(),
                             .arena_bytes = program.arena_bytes(),
                             .live_bytes = plan.memory.live_bytes + plan.device_arena_bytes,
                             .scratch_bytes = scratch.shared + workers * scratch.worker};
  for (const Step& step : plan.steps) sizes.steps += parts_of(step).size();
  return {program.impl().options().backend, program.isa(), list_fallbacks(program), sizes};
}

/// Accepts and refuses nodes as the GPU does, but makes reference steps. That avoids uploading
/// weights and building pipelines, which can take seconds.
class UncompiledGpu final : public Backend {
 public:
  explicit UncompiledGpu(std::unique_ptr<Backend> gpu) : gpu_(std::move(gpu)) {}

  std::string_view name() const noexcept override { return gpu_->name(); }
  std::string_view target() const noexcept override { return gpu_->target(); }
  TransferCost transfer_cost() const noexcept override { return gpu_->transfer_cost(); }
  std::optional<std::string> refusal(const Graph& graph, const Node& node) const override {
    return gpu_->refusal(graph, node);
  }
  std::vector<Step> compile(const Partition& partition) override {
    return make_reference_backend()->compile(partition);
  }

 private:
  std::unique_ptr<Backend> gpu_;
};

/// Surveys a backend that the options do not name. Gives nothing for a GPU that cannot be opened,
/// so that the model can still be described.
std::optional<BackendSurvey> survey_other(const Model& model, const std::string& name,
                                          CompileOptions options) {
  options.backend = name;
  options.fallback = true;
  options.precision = Precision::fp32;
  options.assign.clear();
  if (!is_device_backend(name)) return survey_backend(model.compile(options));
  options.cache_dir.clear();
  std::unique_ptr<Backend> gpu;
  try {
    gpu = std::make_unique<UncompiledGpu>(make_backend(options));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::invalid_argument) throw;
    return std::nullopt;
  }
  BackendSurvey survey =
      survey_backend(Program(std::make_shared<const ProgramImpl>(model, options, std::move(gpu))));
  survey.sizes.reset();
  return survey;
}

}  // namespace

Survey survey_model(const std::filesystem::path& path, const CompileOptions& options) {
  Survey survey;
  const Model model = load_model(path, &survey.unsupported, {.run_from_mapping = true});
  survey.format = model.module().format;
  survey.signatures = model.signatures();
  survey.metadata = model.metadata();
  if (!survey.unsupported.empty()) {
    survey.inputs = model.inputs();
    survey.outputs = model.outputs();
    survey_graph(model.module().graphs.front(), survey);
    return survey;
  }

  const Program program = model.compile(options);
  survey.has_state = model.has_state();
  survey.inputs = program.inputs();
  survey.outputs = program.outputs();
  survey_graph(program.impl().source_graph(), survey);
  count_macs(program.impl().source_graph(), survey);
  survey.backends.push_back(survey_backend(program));
  for (const std::string& name : devices().backends) {
    if (name == options.backend) continue;
    if (auto other = survey_other(model, name, options))
      survey.backends.push_back(std::move(*other));
  }
  return survey;
}

}  // namespace ferrule
