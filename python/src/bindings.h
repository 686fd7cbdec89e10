// What the files of the native module share. The module is private: the classes in python/ferrule/
// wrap it, and hold the defaults and the documentation.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "base/interrupt.h"
#include "ferrule/model.h"

namespace ferrule::python {

namespace nb = nanobind;

void bind_model(nb::module_& module);
void bind_execution(nb::module_& module);
void bind_processing(nb::module_& module);
void bind_reports(nb::module_& module);
void bind_tensor_buffer(nb::module_& module);
void bind_interpreter(nb::module_& module);

/// A spec becomes the tuple that ferrule._specs.make_spec() takes.
nb::object to_python(const TensorSpec& spec);
nb::list to_python(const std::vector<TensorSpec>& specs);
/// From a ferrule._program.CompileOptions.
CompileOptions to_compile_options(nb::handle options);

/// Names in a model need not be UTF-8. As in os.fsdecode(), other bytes survive the round trip.
nb::str to_text(std::string_view text);
std::string from_text(nb::handle text);
nb::list to_texts(const std::vector<std::string>& texts);

/// From the result of os.fsencode().
inline std::filesystem::path to_path(const nb::bytes& path) {
  std::string name(path.c_str(), path.size());
  if (name.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, "the path {} has a null character", quote(name));
  }
  return name;
}

template <typename Number>
nb::list to_list(const std::vector<Number>& numbers) {
  nb::list list;
  for (const Number number : numbers) list.append(number);
  return list;
}

[[noreturn]] void fail_on_integer(nb::handle value, const char* role);

/// Throws `invalid_argument`, naming the `role`, unless `value` is an integer that fits.
template <typename Integer>
Integer to_integer(nb::handle value, const char* role) {
  Integer result{};
  if (!nb::try_cast(value, result)) fail_on_integer(value, role);
  return result;
}

inline nb::bytes to_bytes(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

/// Holds the GIL while it lives, for a call back into Python.
class WithGil {
 public:
  WithGil() noexcept;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

/// Releases the GIL while it lives. Now and then a run takes it back, between two steps, to call
/// Python's signal handlers; what they raise, such as KeyboardInterrupt, ends the run.
class WithoutGil final : InterruptHandler {
 public:
  WithoutGil() noexcept : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() override;

 private:
  void check() override;

  PyThreadState* thread_;
  std::chrono::nanoseconds next_check_{0};
};

}  // namespace ferrule::python
