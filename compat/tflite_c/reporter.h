// No exception may leave the library: each becomes a message and a status.
#pragma once

#include <cstdarg>
#include <exception>
#include <new>
#include <type_traits>

#include "ferrule/error.h"
#include "ferrule/export.h"
#include "litert/structs.h"

#define FERRULE_TFLITE_API extern "C" FERRULE_API

namespace ferrule::compat::tflite_c {

using litert::Status;

/// The application's function for messages, or else standard error.
struct Reporter {
  using Function = void (*)(void* user_data, const char* format, va_list arguments);

  Function function = nullptr;
  void* user_data = nullptr;

  [[gnu::format(printf, 2, 3)]] void report(const char* format, ...) const noexcept;
  void report_list(const char* format, va_list arguments) const noexcept;

  template <typename Action>
  Status status_of(const Action& action) const noexcept {
    try {
      action();
      return Status::ok;
    } catch (const Error& error) {
      report("%s", error.what());
      return error.code() == ErrorCode::cancelled ? Status::cancelled : Status::error;
    } catch (const std::bad_alloc&) {
      report("out of memory");
    } catch (const std::exception& error) {
      report("%s", error.what());
    }
    return Status::error;
  }

  /// The pointer that `action` gives, or null if it throws.
  template <typename Action>
  std::invoke_result_t<Action> pointer_from(const Action& action) const noexcept {
    std::invoke_result_t<Action> result = nullptr;
    status_of([&] { result = action(); });
    return result;
  }
};

}  // namespace ferrule::compat::tflite_c
