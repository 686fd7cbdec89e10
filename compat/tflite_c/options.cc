// The TfLiteInterpreterOptions functions.
#include "tflite_c/options.h"

#include <fmt/core.h>

#include <cstdint>

#include "formats/tflite/builtin_names.h"

namespace ferrule::compat::tflite_c {
namespace {

KernelCode code_of(const litert::Registration& registration) {
  if (registration.invoke == nullptr && registration.external != nullptr) {
    return static_cast<const Operator*>(registration.external)->code;
  }
  return {registration.create, registration.destroy, registration.prepare, registration.invoke};
}

template <typename Change>
void change(Options* options, const Change& apply) noexcept {
  if (options == nullptr || options->reporter.status_of(apply) == Status::ok) return;
  options->refusal = "out of memory";
}

}  // namespace

FERRULE_TFLITE_API Options* TfLiteInterpreterOptionsCreate() { return new (std::nothrow) Options; }

FERRULE_TFLITE_API Options* TfLiteInterpreterOptionsCopy(const Options* from) {
  return from == nullptr ? nullptr
                         : from->reporter.pointer_from([&] { return new Options(*from); });
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsDelete(Options* options) { delete options; }

FERRULE_TFLITE_API void TfLiteInterpreterOptionsSetNumThreads(Options* options, int32_t threads) {
  change(options, [&] { options->threads = threads; });
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsSetErrorReporter(Options* options,
                                                                 Reporter::Function function,
                                                                 void* user_data) {
  change(options, [&] { options->reporter = {function, user_data}; });
}

FERRULE_TFLITE_API Status TfLiteInterpreterOptionsEnableCancellation(Options* options,
                                                                     bool enable) {
  change(options, [&] { options->is_cancellable = enable; });
  return options == nullptr ? Status::error : Status::ok;
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsAddDelegate(Options* options,
                                                            const litert::Delegate* delegate) {
  change(options, [&] { options->delegates.push_back(delegate); });
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsAddOperator(Options* options, const Operator* op) {
  change(options, [&] { options->operators.push_back(op); });
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsAddCustomOp(Options* options, const char* name,
                                                            const litert::Registration* code,
                                                            int32_t /*first_version*/,
                                                            int32_t /*last_version*/) {
  change(options, [&] {
    if (name == nullptr || code == nullptr) {
      options->refusal = "a custom operator has no name or no code";
    } else {
      options->registrations[name] = code_of(*code);
    }
  });
}

FERRULE_TFLITE_API void TfLiteInterpreterOptionsAddBuiltinOp(Options* options, int builtin_code,
                                                             const litert::Registration* /*code*/,
                                                             int32_t /*first_version*/,
                                                             int32_t /*last_version*/) {
  change(options, [&] {
    options->refusal = fmt::format("the builtin operator {} ({}) cannot be replaced", builtin_code,
                                   tflite::builtin_name(builtin_code));
  });
}

// LiteRT too goes on without NNAPI where there is none, and no delegate here can fail in a run.
FERRULE_TFLITE_API void TfLiteInterpreterOptionsSetUseNNAPI(Options* /*options*/, bool /*enable*/) {
}
FERRULE_TFLITE_API void TfLiteInterpreterOptionsSetEnableDelegateFallback(Options* /*options*/,
                                                                          bool /*enable*/) {}

}  // namespace ferrule::compat::tflite_c
