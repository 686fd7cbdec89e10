#include <nanobind/nanobind.h>

#include <exception>
#include <new>

#include "arrays.h"
#include "bindings.h"
#include "ferrule/error.h"

namespace ferrule::python {
namespace {

const char* class_name(ErrorCode code) {
  // clang-format off
  switch (code) {
    case ErrorCode::invalid_argument: return "InvalidArgumentError";
    case ErrorCode::invalid_model:    return "InvalidModelError";
    case ErrorCode::invalid_input:    return "InvalidInputError";
    case ErrorCode::unsupported:      return "UnsupportedError";
    case ErrorCode::over_limit:       return "OverLimitError";
    case ErrorCode::cancelled:        return "CancelledError";
    case ErrorCode::device:           return "DeviceError";
    case ErrorCode::io:               break;
  }
  // clang-format on
  return "FileError";
}

void translate_error(const std::exception_ptr& thrown, void* errors_module) {
  const nb::handle errors = static_cast<PyObject*>(errors_module);
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised = errors.attr(class_name(error.code()))(to_text(error.what()));
    if (const auto op = error.op()) raised.attr("op") = *op;
    if (!error.tensor().empty()) raised.attr("tensor") = to_text(error.tensor());
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(nb::getattr(errors, "OutOfMemoryError").ptr(),
                    "out of memory; the model and its programs can still be used");
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Objects that daemon threads still hold at exit are no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error,
                                    nb::module_::import_("ferrule._errors").release().ptr());
  import_numpy();
  module.attr("version") = FERRULE_VERSION;
  bind_model(module);
  bind_execution(module);
  bind_processing(module);
  bind_reports(module);
  bind_tensor_buffer(module);
  bind_interpreter(module);
}

}  // namespace ferrule::python
