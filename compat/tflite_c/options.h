#pragma once

#include <map>
#include <string>
#include <vector>

#include "litert/structs.h"
#include "tflite_c/custom_kernel.h"
#include "tflite_c/reporter.h"

namespace ferrule::compat::tflite_c {

/// What the interface calls TfLiteInterpreterOptions.
struct Options {
  int threads = -1;
  Reporter reporter;
  bool is_cancellable = false;
  std::vector<const litert::Delegate*> delegates;
  std::vector<const Operator*> operators;
  std::map<std::string, KernelCode> registrations;
  /// A setter has no status, so what it could not do is reported when an interpreter is made.
  std::string refusal;
};

/// The threads that an XNNPACK delegate of this library asks for, or 0. Throws at any other
/// delegate.
int threads_of(const litert::Delegate* delegate);

}  // namespace ferrule::compat::tflite_c
