#include "c/boundary.h"

#include <exception>
#include <new>
#include <system_error>

namespace ferrule::c {
namespace {

struct LastError {
  const char* message = "";
  int op = -1;
  /// Owns `message`, so that reporting a failure needs no memory.
  std::exception_ptr exception;
};

thread_local LastError last_error;

ferrule_status status_of(ErrorCode code) {
  // clang-format off
  switch (code) {
    case ErrorCode::invalid_argument: return FERRULE_INVALID_ARGUMENT;
    case ErrorCode::invalid_model:    return FERRULE_INVALID_MODEL;
    case ErrorCode::invalid_input:    return FERRULE_INVALID_INPUT;
    case ErrorCode::unsupported:      return FERRULE_UNSUPPORTED;
    case ErrorCode::io:               return FERRULE_IO_ERROR;
    case ErrorCode::over_limit:       return FERRULE_OVER_LIMIT;
    case ErrorCode::cancelled:        return FERRULE_CANCELLED;
    case ErrorCode::device:           return FERRULE_DEVICE;
  }
  // clang-format on
  return FERRULE_INTERNAL_ERROR;
}

}  // namespace

ferrule_status report_exception() noexcept {
  // For WebAssembly, Clang turns the first use of a thread's variable in a handler into a trap.
  LastError& last = last_error;
  try {
    throw;
  } catch (const Error& error) {
    last = {error.what(), error.op().value_or(-1), std::current_exception()};
    return status_of(error.code());
  } catch (const std::bad_alloc&) {
    last = {"out of memory"};
    return FERRULE_OUT_OF_MEMORY;
  } catch (const std::system_error& error) {
    // Windows has to convert each path.
    const bool is_bad_text = error.code() == std::errc::illegal_byte_sequence;
    last = {is_bad_text ? "a path is not valid UTF-8" : error.what(), -1, std::current_exception()};
    if (is_bad_text) return FERRULE_INVALID_ARGUMENT;
  } catch (const std::exception& error) {
    last = {error.what(), -1, std::current_exception()};
  } catch (...) {
    last = {"an exception of an unknown type"};
  }
  return FERRULE_INTERNAL_ERROR;
}

}  // namespace ferrule::c

const char* ferrule_last_error() { return ferrule::c::last_error.message; }
int ferrule_last_error_op() { return ferrule::c::last_error.op; }
const char* ferrule_version() { return FERRULE_VERSION; }
