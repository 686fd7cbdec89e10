#include "diff_runner.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "tensor/npy.h"
#include "tensor/parse.h"
#include "text.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShownLogBytes = 1000;
constexpr std::chrono::milliseconds kPollInterval{2};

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
    if (c == '\\' && open_quote != '\'' && i + 1 < command.size()) {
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

/// Puts off the signals that end the program until it is destroyed. The runner has a process group
/// of its own, which a terminal's Ctrl-C does not reach, so it must be stopped and cleared up
/// first.
class DeferredInterrupt {
 public:
  DeferredInterrupt() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      previous_[i] = std::signal(kSignals[i], [](int number) { received_ = number; });
      if (previous_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
    if (is_pending()) std::raise(received_);
  }

  static bool is_pending() noexcept { return received_ != 0; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  static inline volatile std::sig_atomic_t received_ = 0;
  std::array<void (*)(int), kSignals.size()> previous_{};
};

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = fs::absolute(fs::temp_directory_path() / "ferrule-XXXXXX");
    if (mkdtemp(name.data()) == nullptr) {
      throw fs::filesystem_error("cannot create", name, {errno, std::generic_category()});
    }
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// Starts a process group whose output goes to `log`, so that it cannot mix with the report.
pid_t spawn(std::vector<std::string> words, const fs::path& log) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail(ErrorCode::invalid_argument, "cannot start the runner {}: {}", quote(words[0]),
         std::strerror(error));
  }
  return pid;
}

/// Says what went wrong, if anything did.
std::optional<std::string> wait_for(pid_t pid, double timeout_seconds) {
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > timeout_seconds || DeferredInterrupt::is_pending()) {
      kill(-pid, SIGKILL);
      waitpid(pid, &status, 0);
      return fmt::format("it timed out after {} s and was killed; --timeout allows more",
                         timeout_seconds);
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  if (WIFSIGNALED(status)) {
    return fmt::format("it crashed with signal {} ({})", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) == 0) return std::nullopt;
  return fmt::format("it failed with exit code {}", WEXITSTATUS(status));
}

std::string end_of_log(const fs::path& log) {
  const std::shared_ptr<const FileBytes> file = FileBytes::map(log);
  const auto tail = file->bytes().last(std::min(file->bytes().size(), kShownLogBytes));
  std::string text;
  for (const auto line : split({reinterpret_cast<const char*>(tail.data()), tail.size()}, '\n')) {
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
    const DeferredInterrupt interrupt;
    const TemporaryFolder folder;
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
    call.insert(call.end(), {model, folder / "inputs", folder / "outputs"});
    if (const auto problem = wait_for(spawn(call, folder / "log"), timeout_seconds)) {
      fail(ErrorCode::io, "{}{}", *problem, end_of_log(folder / "log"));
    }
    return read_outputs(folder / "outputs", folder / "log");
  };
}

}  // namespace ferrule::cli
