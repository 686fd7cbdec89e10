// `ferrule conform`: the seeded operator suite, on any backend.
#include <algorithm>
#include <filesystem>
#include <memory>

#include "backends/registry.h"
#include "command.h"
#include "conformance/check.h"
#include "json.h"
#include "model_flags.h"
#include "text.h"

namespace ferrule::cli {
namespace {

using conformance::Case;

constexpr const char* kConformExamples = R"(Examples:
  ferrule conform --backend ./libmy_backend.so
  ferrule conform --backend ./libmy_backend.so --only conv --cases 100

A case is a small random graph. Its integer results must have the reference's bits, and its floats
must lie within the error bounds that `diff` uses. The exit code is 1 if a case fails, and 3 if the
backend takes none.)";

struct ConformFlags {
  CompileOptions compile;
  std::string only;
  int cases = 8;
  std::optional<uint64_t> seed;
  std::string output = "conform-failures";
};

/// The cases of one variant.
struct CaseCounts {
  std::string name;
  int passed = 0;
  int refused = 0;
  std::string refusal;
  std::string first_problem;
  /// A folder for each failure.
  std::vector<std::string> reproducers;
};

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text)
    word += letter == '\'' ? std::string("'\\''") : std::string{letter};
  return word + "'";
}

std::string command_for(const CompileOptions& compile, const std::string& name, uint64_t seed) {
  std::string command = "ferrule conform --backend " + shell_word(compile.backend);
  for (const auto& [key, value] : compile.backend_options)
    command += " --backend-option " + shell_word(fmt::format("{}={}", key, value));
  if (!compile.isa.empty()) command += " --isa " + shell_word(compile.isa);
  if (!compile.device.empty()) command += " --device " + shell_word(compile.device);
  return fmt::format("{} --only {} --seed {} --cases 1", command, name, seed);
}

CaseCounts run_variant(const conformance::Variant& variant, const ConformFlags& flags) {
  CaseCounts tally{variant.name};
  const uint64_t first = flags.seed.value_or(conformance::first_seed(variant.name));
  for (int number = 0; number < flags.cases; ++number) {
    const uint64_t seed = first + static_cast<uint64_t>(number);
    const Case result(variant, seed, flags.compile);
    if (result.outcome() == Case::Outcome::passed) {
      ++tally.passed;
    } else if (result.outcome() == Case::Outcome::refused) {
      if (tally.refused++ == 0) tally.refusal = result.note();
    } else {
      const auto folder =
          std::filesystem::path(flags.output) / fmt::format("{}-{}", variant.name, seed);
      warn_of_renamed(result.save(folder, command_for(flags.compile, variant.name, seed)));
      if (tally.reproducers.empty()) tally.first_problem = result.note();
      tally.reproducers.push_back(folder.string());
    }
  }
  return tally;
}

/// A whole name selects that variant alone, though longer names may contain it.
std::vector<conformance::Variant> chosen_variants(const std::string& only) {
  std::vector<conformance::Variant> variants = variants_of(conformance::all_recipes());
  const bool is_whole = std::ranges::count(variants, only, &conformance::Variant::name) > 0;
  std::erase_if(variants, [&](const conformance::Variant& variant) {
    return is_whole ? variant.name != only : variant.name.find(only) == std::string::npos;
  });
  if (variants.empty())
    fail(ErrorCode::invalid_argument, "no kind of case has {} in its name; --json lists them all",
         quote(only));
  return variants;
}

Json tallies_json(const std::vector<CaseCounts>& tallies) {
  Json::Array rows;
  for (const CaseCounts& tally : tallies) {
    rows.emplace_back(Json::Object{{"name", tally.name},
                                   {"passed", tally.passed},
                                   {"failed", tally.reproducers.size()},
                                   {"refused", tally.refused},
                                   {"refusal", tally.refusal},
                                   {"problem", tally.first_problem},
                                   {"reproducers", tally.reproducers}});
  }
  return rows;
}

void print_tallies(const std::vector<CaseCounts>& tallies, const ConformFlags& flags) {
  TextRows rows = {{"cases", "passed", "failed", "refused", "first failure, or refusal"}};
  int passed = 0;
  size_t failed = 0;
  for (const CaseCounts& tally : tallies) {
    if (tally.refused == flags.cases && flags.only.empty()) continue;
    rows.push_back({tally.name, std::to_string(tally.passed),
                    std::to_string(tally.reproducers.size()), std::to_string(tally.refused),
                    tally.reproducers.empty() ? tally.refusal : tally.first_problem});
    passed += tally.passed;
    failed += tally.reproducers.size();
  }
  print_table("<>>><", rows);
  fmt::print("\n{} passed and {} failed.", passed, failed);
  if (const size_t unlisted = tallies.size() + 1 - rows.size(); unlisted > 0)
    fmt::print(" The backend takes no part of {} other kinds of case.", unlisted);
  fmt::print("\n");
  if (failed > 0) fmt::print("Each failure has a folder in {}.\n", quote(flags.output));
}

ExitCode conform(const ConformFlags& flags, bool json) {
  // A backend that cannot start is no fault of a case. Holding it also keeps a GPU open.
  const std::unique_ptr<Backend> backend = make_backend(flags.compile);
  std::vector<CaseCounts> tallies;
  for (const conformance::Variant& variant : chosen_variants(flags.only))
    tallies.push_back(run_variant(variant, flags));
  const bool has_failed = std::ranges::any_of(
      tallies, [](const CaseCounts& tally) { return !tally.reproducers.empty(); });
  const bool has_passed = std::ranges::any_of(tallies, &CaseCounts::passed);
  if (json) {
    print_json({{"ok", has_passed && !has_failed},
                {"backend", flags.compile.backend},
                {"cases", tallies_json(tallies)}});
  } else {
    print_tallies(tallies, flags);
  }
  if (has_failed) return ExitCode::comparison_failed;
  return has_passed ? ExitCode::success : ExitCode::unsupported;
}

}  // namespace

Command conform_command() {
  const auto flags = std::make_shared<ConformFlags>();
  std::vector<Option> options = {
      text_option("--backend", "NAME", flags->compile.backend,
                  "cpu (default), vulkan, or the path of a library"),
      text_option("--only", "TEXT", flags->only, "Run the kinds of case whose names contain this"),
      number_option("--cases", "N", flags->cases, "Cases of each kind (default: 8)", 1),
      number_option("--seed", "N", flags->seed, "The seed of each kind's first case", uint64_t{0}),
      text_option("--output", "DIR", flags->output,
                  "Where to save the failures (default: conform-failures)")};
  for (Option& option : device_options(flags->compile)) options.push_back(std::move(option));
  return {"conform", "Check a backend on seeded graphs of every operator", kConformExamples,
          std::move(options), [flags](bool json) { return conform(*flags, json); }};
}

}  // namespace ferrule::cli
