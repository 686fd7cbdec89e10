// Running another program, and the signals and forks of this one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::platform {

/// Puts off the signals that end this program, such as Ctrl-C, until it is destroyed. A child of
/// run_process() has a process group of its own, which a terminal's Ctrl-C does not reach, so the
/// child must be stopped and its files removed first. Only one may exist at a time.
class DeferredInterrupt {
 public:
  DeferredInterrupt();
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt();
};

struct ProcessResult {
  enum class Kind : uint8_t {
    exited,   ///< `number` is the exit code.
    crashed,  ///< `number` is the signal, or the exception of Windows.
    killed,   ///< It ran out of time, or a DeferredInterrupt has caught a signal.
    not_started,
  };
  Kind kind = Kind::exited;
  int number = 0;
  /// Names the signal, or says why the program did not start.
  std::string cause;
};

/// Runs the program `words[0]`, looked up on PATH, with no shell and no input. All its output goes
/// to the file `log`. After the timeout it is killed, with the processes that it has started.
ProcessResult run_process(std::vector<std::string> words, const std::filesystem::path& log,
                          double timeout_seconds);

/// It differs in a forked child from what an earlier call gave in the parent.
unsigned fork_count() noexcept;

}  // namespace ferrule::platform
