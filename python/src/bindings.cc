#include "bindings.h"

#include <ctime>

namespace ferrule::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms, so it must be rare.
constexpr std::chrono::milliseconds kSignalInterval{100};

/// Read before every step, where a precise clock would cost more than the rest of a call.
std::chrono::nanoseconds coarse_time() noexcept {
#ifdef CLOCK_MONOTONIC_COARSE
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
#else
  return std::chrono::steady_clock::now().time_since_epoch();
#endif
}

bool on_main_thread() {
  const nb::module_ threading = nb::module_::import_("threading");
  return threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
}

}  // namespace

nb::str to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string from_text(nb::handle text) {
  const auto encoded =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!encoded.is_valid()) throw nb::python_error();
  return {encoded.c_str(), encoded.size()};
}

void WithoutGil::check() {
  const std::chrono::nanoseconds now = coarse_time();
  if (now < next_check_) return;
  const bool is_first = next_check_.count() == 0;
  next_check_ = now + kSignalInterval;
  if (is_first) return;

  const nb::gil_scoped_acquire gil;
  if (gil && PyErr_CheckSignals() != 0) throw nb::python_error();
  // Python calls signal handlers on its main thread only.
  if (!gil || !on_main_thread()) next_check_ = std::chrono::nanoseconds::max();
}

}  // namespace ferrule::python
