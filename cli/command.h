// A command describes its options as data. Only main.cc sees the parser library, which is slow to
// compile.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "tensor/parse.h"

namespace ferrule::cli {

enum class ExitCode : uint8_t {
  success = 0,
  comparison_failed = 1,
  bad_input = 2,  ///< Bad usage, model or input.
  unsupported = 3,
};

struct Option {
  enum class Count : uint8_t { flag, optional, required, any };

  /// "--name", or "NAME" for a positional argument.
  std::string name;
  /// What the help calls the value.
  std::string value_name;
  std::string help;
  /// Called with each value. When it throws an Error, the option's name is added to the message.
  std::function<void(const std::string&)> store;
  Count count = Count::optional;
};

struct Command {
  std::string name;
  std::string summary;
  /// Ends the command's help.
  std::string examples;
  std::vector<Option> options;
  /// Owns what the options store into. `json` is the --json flag, which every command has.
  std::function<ExitCode(bool json)> run;
};

Command inspect_command();
Command run_command();
Command bench_command();
Command diff_command();
Command eval_command();
Command conform_command();
Command devices_command();

/// Throws unless `text` is a decimal number in [lowest, highest].
template <typename T>
T number_in(std::string_view text, T lowest, T highest = std::numeric_limits<T>::max()) {
  const std::optional<T> number = parse_number<T>(text);
  if (number && *number >= lowest && *number <= highest) return *number;
  fail(ErrorCode::invalid_argument, "{} is not a {}number from {}{}", quote(text),
       std::numeric_limits<T>::is_integer ? "whole " : "", lowest,
       highest == std::numeric_limits<T>::max() ? " up" : fmt::format(" to {}", highest));
}

/// Sets `target` to `value` when it is given.
Option flag_option(std::string name, bool& target, std::string help, bool value = true);
/// Refuses an empty value, so an empty `target` means that the option was not given.
Option text_option(std::string name, std::string value_name, std::string& target, std::string help);
Option repeated_option(std::string name, std::string value_name, std::vector<std::string>& target,
                       std::string help);

/// `target` is a T or an optional one.
template <typename T, typename Target>
Option number_option(std::string name, std::string value_name, Target& target, std::string help,
                     T lowest, T highest = std::numeric_limits<T>::max()) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target, lowest, highest](const std::string& text) {
            target = number_in(text, lowest, highest);
          }};
}

}  // namespace ferrule::cli
