// Runs an application's operators, written against LiteRT's kernel interface.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "ferrule/model.h"
#include "litert/structs.h"
#include "tflite_c/reporter.h"

namespace ferrule::compat::tflite_c {

/// An operator's code. Any of the functions may be missing.
struct KernelCode {
  std::function<void*(litert::Context*, const char* options, size_t size)> create;
  std::function<void(litert::Context*, void* state)> destroy;
  std::function<Status(litert::Context*, litert::Node*)> prepare;
  std::function<Status(litert::Context*, litert::Node*)> invoke;
};

/// What the interface calls a TfLiteOperator.
struct Operator {
  int builtin_code = 0;
  const char* name = nullptr;
  int version = 0;
  void* user_data = nullptr;
  KernelCode code;
};

/// The model loaded again, with a kernel of its own for each use of the named operators.
Model with_custom_kernels(const Model& model, const std::map<std::string, KernelCode>& operators,
                          const Reporter& reporter, int threads);

/// `context` is one that a kernel was called with.
const Reporter& reporter_of(const litert::Context& context) noexcept;

}  // namespace ferrule::compat::tflite_c
