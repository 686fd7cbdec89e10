#include "platform/process.h"

#include <atomic>
#include <chrono>
#include <cstdio>

#include "platform/windows/system.h"

namespace ferrule::platform {
namespace {

constexpr DWORD kPollMilliseconds = 2;

std::atomic<bool> is_interrupted{false};

BOOL WINAPI defer_interrupt(DWORD event) {
  is_interrupted = true;
  // For any other event, Windows ends the process as soon as this returns.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

/// A program gets its arguments as one text, which it splits again. Backslashes are special only
/// before a quote.
std::wstring join_arguments(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && word.find_first_of(" \t\n\"&|<>^()") == std::string::npos) {
      line += word;
      continue;
    }
    line += '"';
    size_t backslashes = 0;
    for (const char c : word) {
      if (c == '"') line.append(backslashes + 1, '\\');
      backslashes = c == '\\' ? backslashes + 1 : 0;
      line += c;
    }
    line.append(backslashes, '\\') += '"';
  }
  return std::filesystem::path(line).wstring();
}

/// All the processes in it end when it is closed, even if this program is killed.
HANDLE create_job() {
  const HANDLE job = CreateJobObjectW(nullptr, nullptr);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof(limits));
  return job;
}

/// It is left suspended, so that it can join a job before it starts any process of its own.
bool spawn(const std::vector<std::string>& words, const std::filesystem::path& log,
           PROCESS_INFORMATION& child) {
  SECURITY_ATTRIBUTES inherited{sizeof(inherited), nullptr, TRUE};
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const Handle input(
      CreateFileW(L"NUL", GENERIC_READ, kShared, &inherited, OPEN_EXISTING, 0, nullptr));
  const Handle output(
      CreateFileW(log.c_str(), GENERIC_WRITE, kShared, &inherited, CREATE_ALWAYS, 0, nullptr));
  STARTUPINFOW startup{.cb = sizeof(startup),
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = input.get(),
                       .hStdOutput = output.get(),
                       .hStdError = output.get()};
  return output && CreateProcessW(nullptr, join_arguments(words).data(), nullptr, nullptr, TRUE,
                                  CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP, nullptr, nullptr,
                                  &startup, &child);
}

ProcessResult wait_for(const Handle& process, const Handle& job, double timeout_seconds) {
  const auto start = std::chrono::steady_clock::now();
  while (WaitForSingleObject(process.get(), kPollMilliseconds) == WAIT_TIMEOUT) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > timeout_seconds || is_interrupted) {
      TerminateJobObject(job.get(), 1);
      TerminateProcess(process.get(), 1);
      WaitForSingleObject(process.get(), INFINITE);
      return {ProcessResult::Kind::killed};
    }
  }
  DWORD code = 0;
  GetExitCodeProcess(process.get(), &code);
  // An exception that nothing handles becomes the exit code, and those of faults start with 0xC.
  if (code >> 28 != 0xC) return {ProcessResult::Kind::exited, static_cast<int>(code)};
  char cause[32];
  std::snprintf(cause, sizeof(cause), "exception 0x%lX", code);
  return {ProcessResult::Kind::crashed, static_cast<int>(code), cause};
}

}  // namespace

DeferredInterrupt::DeferredInterrupt() { SetConsoleCtrlHandler(defer_interrupt, TRUE); }

DeferredInterrupt::~DeferredInterrupt() {
  if (is_interrupted) ExitProcess(STATUS_CONTROL_C_EXIT);
  SetConsoleCtrlHandler(defer_interrupt, FALSE);
}

ProcessResult run_process(std::vector<std::string> words, const std::filesystem::path& log,
                          double timeout_seconds) {
  PROCESS_INFORMATION child{};
  if (!spawn(words, log, child)) {
    const DWORD error = GetLastError();
    return {ProcessResult::Kind::not_started, static_cast<int>(error), describe_error(error)};
  }
  const Handle process(child.hProcess);
  const Handle thread(child.hThread);
  const Handle job(create_job());
  AssignProcessToJobObject(job.get(), process.get());
  ResumeThread(thread.get());
  return wait_for(process, job, timeout_seconds);
}

unsigned fork_count() noexcept { return 0; }

}  // namespace ferrule::platform
