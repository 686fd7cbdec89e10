// bench and diff. Their reports become dicts, keyed by the fields of the package's dataclasses.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <array>
#include <optional>

#include "arrays.h"
#include "bindings.h"
#include "ferrule/bench.h"
#include "ferrule/diff.h"
#include "ferrule/error.h"

namespace ferrule::python {
namespace {

constexpr std::array kCauses = {"input", "operator", "fusion", "memory", "drift"};
constexpr std::array kStatuses = {"untested", "ok", "warn", "fail"};

nb::dict to_dict(const StepProfile& step) {
  nb::dict fields;
  fields["ops"] = to_list(step.ops);
  fields["types"] = to_texts(step.types);
  fields["kernel"] = to_text(step.kernel);
  fields["fallback_reason"] = to_text(step.fallback_reason);
  fields["median_ms"] = step.median_ms;
  fields["share"] = step.share;
  fields["macs"] = step.macs;
  fields["bytes"] = step.bytes;
  fields["backend"] = to_text(step.backend);
  fields["gflops"] = step.gflops();
  return fields;
}

nb::dict to_dict(const StreamTiming& stream) {
  nb::dict fields;
  fields["calls"] = stream.calls;
  fields["new_ms"] = stream.new_ms;
  fields["repeat_ms"] = stream.repeat_ms;
  fields["bind_ms"] = stream.bind_ms;
  fields["max_bind_ms"] = stream.max_bind_ms;
  return fields;
}

nb::dict to_dict(const BenchResult& result) {
  nb::dict fields;
  fields["backend"] = to_text(result.backend);
  fields["threads"] = result.threads;
  fields["isa"] = to_text(result.isa);
  fields["runs"] = result.runs;
  fields["load_ms"] = result.load_ms;
  fields["compile_ms"] = result.compile_ms;
  fields["first_ms"] = result.first_ms;
  fields["min_ms"] = result.min_ms;
  fields["median_ms"] = result.median_ms;
  fields["mean_ms"] = result.mean_ms;
  fields["p90_ms"] = result.p90_ms;
  fields["p99_ms"] = result.p99_ms;
  fields["weight_bytes"] = result.weight_bytes;
  fields["arena_bytes"] = result.arena_bytes;
  fields["live_bytes"] = result.live_bytes;
  fields["fallback_ops"] = to_list(result.fallback_ops);
  fields["outputs_finite"] = result.outputs_finite;
  fields["software_gpu"] = result.software_gpu;
  fields["reference_error"] = result.reference_error;
  fields["reference_relative_error"] = result.reference_relative_error;
  nb::list fallbacks;
  for (const FallbackOperator& op : result.fallbacks) {
    fallbacks.append(
        nb::make_tuple(op.index, to_text(op.type), to_text(op.backend), to_text(op.reason)));
  }
  fields["fallbacks"] = fallbacks;
  nb::list steps;
  for (const StepProfile& step : result.steps) steps.append(to_dict(step));
  fields["steps"] = steps;
  if (result.stream) fields["stream"] = to_dict(*result.stream);
  return fields;
}

nb::dict to_dict(const WorstElement& worst) {
  nb::dict fields;
  fields["tensor"] = to_text(worst.tensor);
  fields["index"] = to_tuple(worst.index);
  fields["expected"] = worst.expected;
  fields["actual"] = worst.actual;
  fields["bound"] = worst.bound;
  return fields;
}

nb::dict to_dict(const QuantizationLoss& loss) {
  nb::dict fields;
  fields["output_error"] = loss.output_error;
  fields["snr_db"] = loss.snr_db;
  fields["saturated"] = loss.saturated;
  fields["levels"] = loss.levels;
  return fields;
}

nb::dict to_dict(const OperatorDiff& op) {
  nb::dict fields;
  fields["index"] = op.index;
  fields["type"] = to_text(op.type);
  fields["name"] = to_text(op.name);
  fields["status"] = kStatuses.at(static_cast<size_t>(op.status));
  fields["isolated_error"] = op.isolated_error;
  fields["cumulative_error"] = op.cumulative_error;
  fields["note"] = to_text(op.note);
  fields["subgraph"] = op.subgraph;
  fields["inner_op"] = op.inner_op;
  if (op.worst) fields["worst"] = to_dict(*op.worst);
  if (op.quantization) fields["quantization"] = to_dict(*op.quantization);
  return fields;
}

nb::dict to_dict(const DiffReport& report) {
  nb::dict fields;
  fields["ok"] = report.ok;
  fields["verdict"] = to_text(report.verdict);
  fields["first_bad_op"] = report.first_bad_op;
  fields["keep_fp32"] = to_list(report.keep_fp32);
  fields["nodes_to_exclude"] = to_texts(report.nodes_to_exclude);
  fields["failing_sample"] = report.failing_sample;
  if (report.cause) fields["cause"] = kCauses.at(static_cast<size_t>(*report.cause));
  if (report.runner_error) fields["runner_error"] = to_text(*report.runner_error);
  nb::list ops;
  for (const OperatorDiff& op : report.ops) ops.append(to_dict(op));
  fields["ops"] = ops;
  return fields;
}

nb::tuple run_bench(const Model& model, const nb::list& inputs, nb::handle compile,
                    const nb::list& backends, const nb::list& threads, std::optional<int> warmup,
                    std::optional<int> runs, bool profile, std::optional<bool> check,
                    const nb::list& stream) {
  BenchOptions options{.compile = to_compile_options(compile),
                       .inputs = to_tensors(inputs),
                       .warmup = warmup,
                       .runs = runs,
                       .profile = profile,
                       .check = check};
  for (const nb::handle call : stream) options.stream.push_back(to_tensors(call));
  for (const nb::handle backend : backends) options.backends.push_back(from_text(backend));
  for (const nb::handle count : threads) {
    options.threads.push_back(to_integer<int>(count, "threads"));
  }
  BenchReport report;
  {
    const WithoutGil released;
    report = bench(model, options);
  }
  nb::list results;
  for (const BenchResult& result : report.results) results.append(to_dict(result));
  return nb::make_tuple(results, report.peak_rss_bytes);
}

/// `runner` returns a list of arrays, or else the text of its failure.
Runner to_runner(nb::handle runner) {
  if (runner.is_none()) return {};
  return [runner](std::span<const std::byte> model_file, const std::vector<Tensor>& inputs) {
    const WithGil gil;
    const nb::object result = runner(to_bytes(model_file), to_arrays(inputs));
    if (nb::isinstance<nb::str>(result)) throw Error(ErrorCode::io, from_text(result));
    return to_tensors(result);
  };
}

nb::dict run_diff(const Program& program, const nb::list& inputs, const nb::list& samples,
                  nb::handle runner, const Model* candidate, int trials, uint64_t seed,
                  std::optional<double> atol, std::optional<double> rtol) {
  DiffOptions options{.runner = to_runner(runner),
                      .inputs = to_tensors(inputs),
                      .trials = trials,
                      .seed = seed,
                      .atol = atol,
                      .rtol = rtol};
  for (const nb::handle sample : samples) options.samples.push_back(to_tensors(sample));
  if (candidate != nullptr) options.candidate = *candidate;
  DiffReport report;
  {
    const WithoutGil released;
    report = diff(program, options);
  }
  return to_dict(report);
}

}  // namespace

void bind_reports(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("bench", run_bench, "model"_a, "inputs"_a, "compile"_a, "backends"_a, "threads"_a,
             "warmup"_a.none(), "runs"_a.none(), "profile"_a, "check"_a.none(), "stream"_a);
  module.def("diff", run_diff, "program"_a, "inputs"_a, "samples"_a, "runner"_a.none(),
             "candidate"_a.none(), "trials"_a, "seed"_a, "atol"_a.none(), "rtol"_a.none());
}

}  // namespace ferrule::python
