#include "conformance/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/registry.h"
#include "base/fail.h"
#include "compiler/program_impl.h"
#include "conformance/tolerance.h"
#include "ferrule/execution.h"

namespace ferrule::conformance {

Case::Case(const Variant& variant, uint64_t seed, CompileOptions options)
    : draft_(variant.numbers, seed) {
  variant.build(draft_);
  const Model model(draft_.finish());
  // The cases are small, and a device would otherwise be spared most of them.
  if (is_device_backend(options.backend)) options.assign = {{"0:", options.backend}};
  for (const bool optimize : {true, false}) {
    options.optimize = optimize;
    results_.clear();
    try {
      check(model.compile(options));
    } catch (const Error& error) {
      outcome_ = Outcome::failed;
      note_ = error.what();
    }
    if (outcome_ != Outcome::passed) return;
  }
}

void Case::check(const Program& program) {
  const Plan& plan = program.impl().main_plan();
  if (std::ranges::count(plan.backends, &program.impl().compiler()->backend()) == 0) {
    if (outcome_ == Outcome::refused && !plan.fallbacks.empty())
      note_ = plan.fallbacks.front().reason;
    return;
  }
  const Graph& graph = draft_.graph();
  Execution execution(program);
  for (int i = 0; const TensorId id : graph.inputs) execution.set_input(i++, draft_.value(id));
  execution.run();
  const Tolerance tolerance(draft_, plan_errors(draft_, plan));
  for (int i = 0; const TensorId id : graph.outputs) {
    results_.push_back(execution.output(i++));
    if (note_.empty()) note_ = tolerance.check(id, results_.back());
  }
  outcome_ = note_.empty() ? Outcome::passed : Outcome::failed;
}

std::vector<OutputFolder::Renamed> Case::save(const std::filesystem::path& folder,
                                              std::string_view command) const {
  OutputFolder files(folder, R"(case\.txt|(input|constant|expected|actual)_\d+\.npy)");
  const Graph& graph = draft_.graph();
  const auto add = [&](std::string_view role, TensorId id, const Tensor& value) {
    files.add(fmt::format("{}_{}.npy", role, index_of(id)), value);
  };
  std::string text = fmt::format("{}\n\nTo run it again: {}\n\n{}\n", note_, command, dump(graph));
  for (size_t number = 0; number < graph.tensors.size(); ++number) {
    const auto id = static_cast<TensorId>(number);
    const bool is_input = std::ranges::count(graph.inputs, id) > 0;
    add(is_input ? "input" : (graph.tensor(id).constant ? "constant" : "expected"), id,
        draft_.value(id));
    if (const Quantization& steps = graph.info(id).quantization; !steps.empty()) {
      text += fmt::format("%{}: scales {}; zero points {}\n", number, fmt::join(steps.scales, ", "),
                          fmt::join(steps.zero_points, ", "));
    }
  }
  for (size_t i = 0; i < results_.size(); ++i) add("actual", graph.outputs[i], results_[i]);
  files.add("case.txt", {std::as_bytes(std::span(text))});
  return files.commit();
}

}  // namespace ferrule::conformance
