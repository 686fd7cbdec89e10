#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <new>
#include <string>
#include <vector>

#include "command.h"
#include "json.h"
#include "platform/environment.h"
#include "text.h"

namespace ferrule::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  ferrule inspect model.tflite
  ferrule run model.tflite photo.jpg
  ferrule eval model.tflite photos
  ferrule bench model.tflite --threads 1,2 --profile

`ferrule COMMAND --help` describes a command.

Exit codes: 0 success; 1 a comparison failed; 2 bad usage, model or input;
3 valid but not supported here.)";

std::vector<Command> all_commands() {
  return {
      inspect_command(), run_command(),     bench_command(),   diff_command(),
      eval_command(),    conform_command(), devices_command(),
  };
}

void add_option(CLI::App& parser, const Option& option) {
  if (option.count == Option::Count::flag) {
    parser.add_flag_callback(option.name, [&option] { option.store({}); }, option.help);
    return;
  }
  const auto store_all = [&option](const std::vector<std::string>& values) {
    try {
      for (const std::string& value : values) option.store(value);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", option.name, error.what());
    }
    return true;
  };
  CLI::Option* added = parser.add_option(option.name, CLI::callback_t(store_all), option.help);
  added->type_name(option.value_name)->required(option.count == Option::Count::required);
  if (option.count != Option::Count::any) return;
  added->take_all();
  // A named option takes one value each time, so that it cannot swallow the inputs after it.
  if (added->get_positional()) added->expected(0, -1)->allow_extra_args();
}

ExitCode dispatch(const std::vector<std::string>& words, bool json) {
  CLI::App app("Runs trained neural networks on the device.", "ferrule");
  // On Windows it would take a path that starts with a slash for an option.
  app.allow_windows_style_options(false);
  app.set_version_flag("--version", "ferrule " FERRULE_VERSION);
  app.footer(kFooter)->require_subcommand(0, 1);
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    parser.footer(command.examples)->group("Commands");
    for (const Option& option : command.options) add_option(parser, option);
    parser.add_flag("--json")->description("Print one JSON object")->disable_flag_override();
  }
  try {
    // It takes them last to first, and without the program's name.
    app.parse(std::vector(words.rbegin(), words.rend() - 1));
  } catch (const CLI::Success& request) {  // For help or for the version.
    app.exit(request);
    return ExitCode::success;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail(ErrorCode::invalid_argument, "{}; see `ferrule {}--help`", printable(error.what()),
         chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return command.run(json);
  }
  if (!json) std::fputs(app.help().c_str(), stderr);
  fail(ErrorCode::invalid_argument, "give a command; see `ferrule --help`");
}

const char* name_of(ErrorCode code) {
  // clang-format off
  switch (code) {
    case ErrorCode::invalid_argument: return "invalid_argument";
    case ErrorCode::invalid_model:    return "invalid_model";
    case ErrorCode::invalid_input:    return "invalid_input";
    case ErrorCode::unsupported:      return "unsupported";
    case ErrorCode::over_limit:       return "over_limit";
    case ErrorCode::cancelled:        return "cancelled";
    case ErrorCode::device:           return "device";
    case ErrorCode::io:               break;
  }
  // clang-format on
  return "io";
}

ExitCode report(const Error& error, bool json) {
  print_error(error.what());
  if (json) {
    const Json::Object details = {{"code", name_of(error.code())},
                                  {"message", error.what()},
                                  {"op", error.op()},
                                  {"tensor", error.tensor().empty() ? Json() : error.tensor()}};
    print_json({{"error", details}});
  }
  const bool is_valid = error.code() == ErrorCode::unsupported || error.code() == ErrorCode::device;
  return is_valid ? ExitCode::unsupported : ExitCode::bad_input;
}

ExitCode run(const std::vector<std::string>& words) {
  // Looked for by hand, so that a command line that cannot be parsed is answered in JSON too.
  const bool json = std::ranges::count(words, "--json") > 0;
  try {
    const ExitCode code = dispatch(words, json);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    return report({ErrorCode::io, "cannot write to standard output"}, false);
  } catch (const Error& error) {
    return report(error, json);
  } catch (const std::bad_alloc&) {
    return report({ErrorCode::io, "out of memory; `ferrule inspect` shows what a model needs"},
                  json);
  } catch (const std::exception& error) {
    return report({ErrorCode::io, printable(error.what())}, json);
  }
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) {
  return static_cast<int>(ferrule::cli::run(ferrule::platform::start_command(argc, argv)));
}
