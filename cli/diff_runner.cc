#include "diff_runner.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "platform/file.h"
#include "platform/process.h"
#include "tensor/npy.h"
#include "tensor/parse.h"
#include "text.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShownLogBytes = 1000;
constexpr bool kBackslashEscapes = fs::path::preferred_separator != '\\';

std::vector<std::string> split_words(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (open_quote == 0 && (c == ' ' || c == '\t' || c == '\n')) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (c == '\\' && kBackslashEscapes && open_quote != '\'' && i + 1 < command.size()) {
      words.back() += command[++i];
    } else if (open_quote == 0 ? c == '"' || c == '\'' : c == open_quote) {
      open_quote = open_quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (open_quote != 0 || words.empty()) {
    fail(ErrorCode::invalid_argument, "the runner {} {}", quote(command),
         words.empty() ? "names no program" : "has a quote that is not closed");
  }
  return words;
}

/// Says what went wrong, if anything did. The runner's output goes to `log`, so that it cannot mix
/// with the report.
std::optional<std::string> call_runner(const std::vector<std::string>& words, const fs::path& log,
                                       double timeout_seconds) {
  using enum platform::ProcessResult::Kind;
  const auto [kind, number, cause] = platform::run_process(words, log, timeout_seconds);
  if (kind == not_started) {
    fail(ErrorCode::invalid_argument, "cannot start the runner {}: {}", quote(words[0]), cause);
  }
  if (kind == killed) {
    return fmt::format("it timed out after {} s and was killed; --timeout allows more",
                       timeout_seconds);
  }
  if (kind == crashed) return "it crashed with " + cause;
  if (number != 0) return fmt::format("it failed with exit code {}", number);
  return std::nullopt;
}

std::string end_of_log(const fs::path& log) {
  const std::shared_ptr<const FileBytes> file = FileBytes::map(log);
  const auto tail = file->bytes().last(std::min(file->bytes().size(), kShownLogBytes));
  std::string text;
  for (auto line : split({reinterpret_cast<const char*>(tail.data()), tail.size()}, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.empty()) text += "\n  | " + printable(line);
  }
  return text;
}

std::vector<Tensor> read_outputs(const fs::path& folder, const fs::path& log) {
  std::vector<Tensor> outputs;
  for (;;) {
    const std::string name = fmt::format("output_{}.npy", outputs.size());
    if (!fs::exists(folder / name)) break;
    try {
      outputs.push_back(decode_npy(FileBytes::map(folder / name)->bytes()));
    } catch (const Error& error) {
      fail(ErrorCode::io, "it wrote an unreadable {}: {}", name, error.what());
    }
  }
  if (outputs.empty()) fail(ErrorCode::io, "it wrote no output_0.npy{}", end_of_log(log));
  return outputs;
}

}  // namespace

Runner make_command_runner(std::string_view command, double timeout_seconds,
                           std::string extension) {
  return [words = split_words(command), timeout_seconds, extension = std::move(extension)](
             std::span<const std::byte> model_file, const std::vector<Tensor>& inputs) {
    const platform::DeferredInterrupt interrupt;
    const platform::TemporaryFolder folder;
    const fs::path model = folder / ("model." + extension);
    fs::create_directory(folder / "inputs");
    fs::create_directory(folder / "outputs");
    try {
      write_file_atomically(model, {model_file});
      for (size_t i = 0; i < inputs.size(); ++i) {
        write_npy(folder / "inputs" / fmt::format("input_{}.npy", i), inputs[i]);
      }
    } catch (const Error& error) {
      // With the code `io`, a full disk would count as a failure of the runner.
      fail(ErrorCode::over_limit, "{}; make room, or set TMPDIR", error.what());
    }
    std::vector<std::string> call = words;
    call.insert(call.end(),
                {model.string(), (folder / "inputs").string(), (folder / "outputs").string()});
    if (const auto problem = call_runner(call, folder / "log", timeout_seconds)) {
      fail(ErrorCode::io, "{}{}", *problem, end_of_log(folder / "log"));
    }
    return read_outputs(folder / "outputs", folder / "log");
  };
}

}  // namespace ferrule::cli
