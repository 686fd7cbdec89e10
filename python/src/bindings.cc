#include "bindings.h"

#include <chrono>
#include <thread>

#include "base/fail.h"
#include "platform/clock.h"

namespace ferrule::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms, so it must be rare.
constexpr std::chrono::milliseconds kSignalInterval{100};

/// Python before 3.14 ends a daemon thread that asks for the GIL during shutdown by unwinding its
/// stack, which would abort the process at the first destructor. Later ones do this instead.
[[noreturn]] void wait_for_exit() noexcept {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

bool on_main_thread() {
  const nb::module_ threading = nb::module_::import_("threading");
  return threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
}

}  // namespace

nb::str to_text(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string from_text(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) {
    fail(ErrorCode::invalid_argument, "expected a name, and was given {}",
         from_text(nb::repr(text)));
  }
  const auto encoded =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!encoded.is_valid()) throw nb::python_error();
  return {encoded.c_str(), encoded.size()};
}

nb::list to_texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_text(text));
  return list;
}

void fail_on_integer(nb::handle value, const char* role) {
  fail(ErrorCode::invalid_argument, "{} cannot be {}", role, from_text(nb::repr(value)));
}

WithGil::WithGil() noexcept {
  if (Py_IsInitialized() == 0) wait_for_exit();
  try {
    state_ = PyGILState_Ensure();
  } catch (...) {
    wait_for_exit();
  }
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    wait_for_exit();
  }
}

void WithoutGil::check() {
  const std::chrono::nanoseconds now = platform::coarse_time();
  if (now < next_check_) return;
  const bool is_first = next_check_.count() == 0;
  next_check_ = now + kSignalInterval;
  if (is_first) return;

  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  // Python calls signal handlers on its main thread only.
  if (!on_main_thread()) next_check_ = std::chrono::nanoseconds::max();
}

}  // namespace ferrule::python
