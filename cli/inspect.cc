#include <algorithm>
#include <memory>
#include <utility>

#include "bench/survey.h"
#include "command.h"
#include "fallback_output.h"
#include "graph/validate.h"
#include "json.h"
#include "model_flags.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr const char* kInspectExamples =
    R"(A model with unsupported operators is still described; the exit code is then 3.

Examples:
  ferrule inspect model.tflite
  ferrule inspect model.tflite --shape image=1x320x320x3 --json)";

Json tensors_json(const std::vector<TensorSpec>& tensors) {
  Json::Array items;
  for (const TensorSpec& tensor : tensors) {
    Json::Object item{{"name", tensor.name},
                      {"id", tensor.id},
                      {"dtype", to_string(tensor.info.dtype)},
                      {"shape", tensor.shape_signature},
                      {"concrete_shape", tensor.info.shape},
                      {"quantization", to_json(tensor.info.quantization)}};
    if (!kind_of(tensor).empty()) item.emplace_back("kind", std::string(kind_of(tensor)));
    items.emplace_back(std::move(item));
  }
  return items;
}

using Sizes = BackendSurvey::Sizes;

Json size_json(const BackendSurvey& backend, size_t Sizes::* size) {
  return backend.sizes ? Json(*backend.sizes.*size) : Json();
}

Json backend_json(const BackendSurvey& backend) {
  return Json::Object{{"name", backend.name},
                      {"isa", backend.isa},
                      {"steps", size_json(backend, &Sizes::steps)},
                      {"weight_bytes", size_json(backend, &Sizes::weight_bytes)},
                      {"arena_bytes", size_json(backend, &Sizes::arena_bytes)},
                      {"live_bytes", size_json(backend, &Sizes::live_bytes)},
                      {"scratch_bytes", size_json(backend, &Sizes::scratch_bytes)},
                      {"fallback", fallbacks_json(backend.fallbacks)}};
}

Json::Object survey_json(const Survey& survey) {
  Json::Array operators;
  for (const OperatorSurvey& op : survey.operators) {
    operators.emplace_back(Json::Object{{"index", operators.size()},
                                        {"type", op.type},
                                        {"name", op.name},
                                        {"macs", op.macs},
                                        {"outputs", tensors_json(op.outputs)}});
  }
  Json::Array unsupported;
  for (const UnsupportedOperator& op : survey.unsupported) {
    unsupported.emplace_back(Json::Object{
        {"index", op.index}, {"type", op.type}, {"reason", op.reason}, {"subgraph", op.graph}});
  }
  Json::Array backends;
  for (const BackendSurvey& backend : survey.backends) {
    backends.push_back(backend_json(backend));
  }
  Json::Object metadata;
  for (const auto& [key, value] : survey.metadata) metadata.emplace_back(key, value);
  const auto planned = [&](size_t Sizes::* bytes) {
    return survey.backends.empty() ? Json() : size_json(survey.backends.front(), bytes);
  };
  return {{"format", survey.format},
          {"signatures", survey.signatures},
          {"metadata", metadata},
          {"has_state", survey.has_state},
          {"inputs", tensors_json(survey.inputs)},
          {"outputs", tensors_json(survey.outputs)},
          {"operators", operators},
          {"unsupported", unsupported},
          {"macs", survey.macs},
          {"weight_bytes", survey.weight_bytes},
          {"arena_bytes", planned(&Sizes::arena_bytes)},
          {"live_bytes", planned(&Sizes::live_bytes)},
          {"scratch_bytes", planned(&Sizes::scratch_bytes)},
          {"backends", backends}};
}

void print_ports(std::string_view title, const std::vector<TensorSpec>& ports) {
  TextRows rows;
  for (const TensorSpec& port : ports) {
    const bool free = port.shape_signature != port.info.shape.extents();
    rows.push_back({std::to_string(rows.size()), quote(port.name),
                    format_type(port.info, port.shape_signature),
                    free ? "now " + to_string(port.info.shape) : ""});
    if (!kind_of(port).empty()) rows.back().back() = fmt::format("stands for: {}", kind_of(port));
  }
  fmt::print("{}\n", title);
  print_table("><<<", rows);
}

void print_operators(const Survey& survey) {
  TextRows rows = {{"", "type", "result", "MACs"}};
  for (const OperatorSurvey& op : survey.operators) {
    std::vector<std::string> results;
    results.reserve(op.outputs.size());
    for (const TensorSpec& output : op.outputs) results.push_back(to_string(output.info));
    rows.push_back({std::to_string(rows.size() - 1), op.type, join(results),
                    op.macs > 0 ? format_count(static_cast<double>(*op.macs)) : ""});
  }
  for (const UnsupportedOperator& op : survey.unsupported) {
    if (op.graph == 0) rows[static_cast<size_t>(op.index) + 1].back() = "unsupported";
  }
  const auto is_named = [](const OperatorSurvey& op) { return !op.name.empty(); };
  if (std::ranges::any_of(survey.operators, is_named)) {
    rows.front().emplace_back("name");
    for (size_t row = 1; const OperatorSurvey& op : survey.operators) {
      rows[row++].push_back(is_named(op) ? quote(op.name) : "");
    }
  }
  fmt::print("Operators\n");
  print_table(std::string_view("><<><", rows.front().size()), rows);
}

/// Values can be whole lists of labels, which --json gives in full.
void print_metadata(const Survey& survey) {
  constexpr size_t kShownBytes = 72;
  if (survey.metadata.empty()) return;
  TextRows rows;
  for (const auto& [key, value] : survey.metadata) {
    rows.push_back({quote(key), quote(value.substr(0, kShownBytes)) +
                                    (value.size() > kShownBytes ? "..." : "")});
  }
  fmt::print("Metadata\n");
  print_table("<<", rows);
}

void print_backends(const Survey& survey) {
  TextRows rows = {{"backend", "isa", "takes", "steps", "weights", "arena", "live", "scratch"}};
  const size_t count = survey.operators.size();
  for (const BackendSurvey& backend : survey.backends) {
    rows.push_back({backend.name, printable(backend.isa),
                    fmt::format("{} of {}", count - backend.fallbacks.size(), count)});
    if (const auto& sizes = backend.sizes) {
      rows.back().insert(rows.back().end(),
                         {std::to_string(sizes->steps), format_bytes(sizes->weight_bytes),
                          format_bytes(sizes->arena_bytes), format_bytes(sizes->live_bytes),
                          format_bytes(sizes->scratch_bytes)});
    }
    rows.back().resize(rows.front().size(), "-");
  }
  fmt::print("\n");
  print_table("<<>>>>>>", rows);
  for (const BackendSurvey& backend : survey.backends)
    print_fallbacks(backend.name, backend.fallbacks);
}

/// The operators come first, so that a long list does not push the summary off the screen.
void print_survey(const Survey& survey) {
  print_operators(survey);
  print_ports("\nInputs", survey.inputs);
  print_ports("Outputs", survey.outputs);
  if (!survey.signatures.empty()) fmt::print("Signatures\n");
  for (const std::string& name : survey.signatures) fmt::print("  {}\n", quote(name));
  print_metadata(survey);
  fmt::print("\n{} model: {} operators, {} of weights", survey.format, survey.operators.size(),
             format_bytes(survey.weight_bytes));
  if (survey.macs) fmt::print(", {} MACs", format_count(static_cast<double>(*survey.macs)));
  fmt::print("\n");
  if (survey.has_state)
    fmt::print("It has state: each run reads values that the one before left.\n");
  if (!survey.backends.empty()) print_backends(survey);
}

ExitCode inspect(const ModelFlags& flags, bool json) {
  const Survey survey = survey_model(flags.path, flags.compile);
  if (json) {
    print_json(survey_json(survey));
  } else {
    print_survey(survey);
  }
  try {
    refuse_unsupported(survey.unsupported);
  } catch (const Error& error) {
    print_error(error.what());  // Here, since --json has printed its one object already.
    return ExitCode::unsupported;
  }
  return ExitCode::success;
}

}  // namespace

Command inspect_command() {
  const auto flags = std::make_shared<ModelFlags>();
  std::vector<Option> options;
  flags->add_backend_to(options);
  flags->add_to(options);
  return {"inspect", "Describe a model, and what each backend would make of it", kInspectExamples,
          std::move(options), [flags](bool json) { return inspect(*flags, json); }};
}

}  // namespace ferrule::cli
