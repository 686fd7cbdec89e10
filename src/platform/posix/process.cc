#include "platform/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

// POSIX leaves it to each program to declare this.
extern "C" char** environ;  // NOLINT(readability-redundant-declaration)

namespace ferrule::platform {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP};
constexpr std::chrono::milliseconds kPollInterval{2};

volatile std::sig_atomic_t deferred_signal = 0;
std::array<void (*)(int), kEndingSignals.size()> previous_handlers{};
std::atomic<unsigned> forks{0};

/// Starts a process group. Returns 0, or the number of the error.
int spawn(std::vector<std::string>& words, const std::filesystem::path& log, pid_t& pid) {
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

  const int error =
      posix_spawnp(&pid, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

ProcessResult wait_for(pid_t pid, double timeout_seconds) {
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > timeout_seconds || deferred_signal != 0) {
      kill(-pid, SIGKILL);
      waitpid(pid, &status, 0);
      return {ProcessResult::Kind::killed};
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  if (!WIFSIGNALED(status)) return {ProcessResult::Kind::exited, WEXITSTATUS(status)};
  const int signal = WTERMSIG(status);
  return {ProcessResult::Kind::crashed, signal,
          "signal " + std::to_string(signal) + " (" + strsignal(signal) + ")"};
}

}  // namespace

DeferredInterrupt::DeferredInterrupt() {
  for (size_t i = 0; i < kEndingSignals.size(); ++i) {
    previous_handlers[i] =
        std::signal(kEndingSignals[i], [](int number) { deferred_signal = number; });
    if (previous_handlers[i] == SIG_IGN) std::signal(kEndingSignals[i], SIG_IGN);
  }
}

DeferredInterrupt::~DeferredInterrupt() {
  for (size_t i = 0; i < kEndingSignals.size(); ++i) {
    std::signal(kEndingSignals[i], previous_handlers[i]);
  }
  if (deferred_signal != 0) std::raise(deferred_signal);
}

ProcessResult run_process(std::vector<std::string> words, const std::filesystem::path& log,
                          double timeout_seconds) {
  pid_t pid = 0;
  const int error = spawn(words, log, pid);
  if (error != 0) return {ProcessResult::Kind::not_started, error, std::strerror(error)};
  return wait_for(pid, timeout_seconds);
}

unsigned fork_count() noexcept {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

}  // namespace ferrule::platform
