// The functions of models, interpreters and signature runners.
#include "interpreter/interpreter.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/fail.h"
#include "compiler/load.h"
#include "graph/validate.h"
#include "tflite_c/graph_tensors.h"
#include "tflite_c/options.h"

namespace ferrule::compat::tflite_c {

/// Operators that Ferrule lacks are refused only by an interpreter, which may bring code for them.
struct LoadedModel {
  Model model;
  std::vector<UnsupportedOperator> unsupported;
};

struct CustomAllocation {
  std::byte* data;
  size_t size;
};

namespace {

template <typename Source>
LoadedModel* load(const Source& source) {
  std::vector<UnsupportedOperator> unsupported;
  Model model = load_model(source, &unsupported);
  lite::expect_tflite(model);
  return new LoadedModel{std::move(model), std::move(unsupported)};
}

int count_threads(const Options& options) {
  int threads = options.threads;
  for (const litert::Delegate* delegate : options.delegates) {
    threads = std::max(threads, threads_of(delegate));
  }
  return std::max(threads, 1);
}

Model runnable_model(const LoadedModel& loaded, const Options& options) {
  if (!options.refusal.empty()) fail(ErrorCode::unsupported, "{}", options.refusal);
  std::map<std::string, KernelCode> operators = options.registrations;
  for (const Operator* op : options.operators) {
    if (op == nullptr || op->name == nullptr) {
      fail(ErrorCode::unsupported, "only a custom operator, which has a name, can be added");
    }
    operators[op->name] = op->code;
  }
  if (!operators.empty()) {
    return with_custom_kernels(loaded.model, operators, options.reporter, count_threads(options));
  }
  refuse_unsupported(loaded.unsupported);
  return loaded.model;
}

int item_at(const std::vector<int>& items, int position, const char* kind) {
  if (position < 0 || position >= std::ssize(items)) {
    fail(ErrorCode::invalid_argument, "there is no {} {}: the model has {}, numbered from 0", kind,
         position, items.size());
  }
  return items[static_cast<size_t>(position)];
}

using Ports = std::vector<lite::StoredSignature::Port>;

int tensor_called(const Ports& ports, const char* name, const char* kind) {
  const std::string_view wanted = name == nullptr ? "" : name;
  const auto port = std::ranges::find(ports, wanted, &lite::StoredSignature::Port::name);
  if (port == ports.end()) {
    fail(ErrorCode::invalid_argument, "the signature has no {} called {}; it has {}", kind,
         quote(wanted), list_names(ports));
  }
  return port->tensor;
}

template <typename Item>
const char* name_at(const std::vector<Item>& items, int32_t position) noexcept {
  const bool exists = position >= 0 && position < std::ssize(items);
  return exists ? items[static_cast<size_t>(position)].name.c_str() : nullptr;
}

}  // namespace

class Interpreter {
 public:
  Interpreter(const LoadedModel& loaded, const Options& options)
      : reporter(options.reporter),
        core(runnable_model(loaded, options), {.threads = count_threads(options)}),
        main(graph(0)) {
    if (options.is_cancellable) core.allow_cancelling();
  }

  GraphTensors& graph(int number) {
    return graphs_.try_emplace(number, core, number, reporter).first->second;
  }

  /// It lives as long as the interpreter, as the names that a runner gives must. A null key means
  /// that of the main graph.
  const lite::StoredSignature& signature(const char* key) {
    const lite::StoredSignature found =
        key == nullptr ? core.main_signature() : core.signature(key);
    // One that is made of the tensors' names keeps their order.
    const bool is_stored = !core.signatures().empty();
    return signatures_.try_emplace(found.name, is_stored ? found.sorted() : found).first->second;
  }

  Status invoke(GraphTensors& tensors) noexcept {
    // Cancelling affects only the runs in progress.
    core.set_cancelled(false);
    return reporter.status_of([&] { tensors.invoke(); });
  }

  Status cancel() noexcept {
    if (core.is_cancellable()) core.set_cancelled(true);
    return core.is_cancellable() ? Status::ok : Status::error;
  }

  void reset_variables() {
    core.reset_variables();
    for (auto& [number, tensors] : graphs_) tensors.fetch_variables();
  }

  const Reporter reporter;
  lite::Interpreter core;

 private:
  std::map<int, GraphTensors> graphs_;
  std::map<std::string, lite::StoredSignature> signatures_;

 public:
  GraphTensors& main;
};

struct SignatureRunner {
  Interpreter& interpreter;
  const lite::StoredSignature& signature;
  GraphTensors& tensors;
};

FERRULE_TFLITE_API const char* TfLiteVersion() { return lite::version(); }
FERRULE_TFLITE_API const char* TfLiteExtensionApisVersion() { return lite::version(); }
FERRULE_TFLITE_API int TfLiteSchemaVersion() { return 3; }

FERRULE_TFLITE_API LoadedModel* TfLiteModelCreateWithErrorReporter(const std::byte* bytes,
                                                                   size_t size,
                                                                   Reporter::Function function,
                                                                   void* user_data) {
  return Reporter{function, user_data}.pointer_from(
      [&] { return load(std::span(bytes, bytes == nullptr ? 0 : size)); });
}

FERRULE_TFLITE_API LoadedModel* TfLiteModelCreateFromFileWithErrorReporter(
    const char* path, Reporter::Function function, void* user_data) {
  return Reporter{function, user_data}.pointer_from(
      [&] { return load(std::filesystem::path(path == nullptr ? "" : path)); });
}

FERRULE_TFLITE_API LoadedModel* TfLiteModelCreate(const std::byte* bytes, size_t size) {
  return TfLiteModelCreateWithErrorReporter(bytes, size, nullptr, nullptr);
}

FERRULE_TFLITE_API LoadedModel* TfLiteModelCreateFromFile(const char* path) {
  return TfLiteModelCreateFromFileWithErrorReporter(path, nullptr, nullptr);
}

FERRULE_TFLITE_API void TfLiteModelDelete(LoadedModel* model) { delete model; }

FERRULE_TFLITE_API Interpreter* TfLiteInterpreterCreate(const LoadedModel* model,
                                                        const Options* given) {
  if (model == nullptr) return nullptr;
  const Options defaults;
  const Options& options = given == nullptr ? defaults : *given;
  return options.reporter.pointer_from([&] {
    auto interpreter = std::make_unique<Interpreter>(*model, options);
    // Applying a delegate makes LiteRT allocate, and programs rely on that.
    if (!options.delegates.empty()) {
      const Reporter silent{[](void*, const char*, va_list) {}};
      silent.status_of([&] { interpreter->main.allocate(); });
    }
    return interpreter.release();
  });
}

FERRULE_TFLITE_API void TfLiteInterpreterDelete(Interpreter* interpreter) { delete interpreter; }

FERRULE_TFLITE_API Status TfLiteInterpreterModifyGraphWithDelegate(Interpreter* self,
                                                                   litert::Delegate* delegate) {
  const Status status = self->reporter.status_of([&] { threads_of(delegate); });
  return status == Status::ok ? Status::ok : Status::application_error;
}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetInputTensorCount(Interpreter* self) {
  return static_cast<int32_t>(self->main.stored().inputs.size());
}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetOutputTensorCount(Interpreter* self) {
  return static_cast<int32_t>(self->main.stored().outputs.size());
}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetVariableTensorCount(Interpreter* self) {
  return static_cast<int32_t>(self->main.variables().size());
}

FERRULE_TFLITE_API const int* TfLiteInterpreterInputTensorIndices(Interpreter* self) {
  return self->main.stored().inputs.data();
}

FERRULE_TFLITE_API const int* TfLiteInterpreterOutputTensorIndices(Interpreter* self) {
  return self->main.stored().outputs.data();
}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetInputTensorIndex(Interpreter* self,
                                                                int32_t position) {
  int index = -1;
  self->reporter.status_of([&] { index = item_at(self->main.stored().inputs, position, "input"); });
  return index;
}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetOutputTensorIndex(Interpreter* self,
                                                                 int32_t position) {
  int index = -1;
  self->reporter.status_of(
      [&] { index = item_at(self->main.stored().outputs, position, "output"); });
  return index;
}

/// Programs count the tensors by asking until they get null, so that is no error.
FERRULE_TFLITE_API litert::Tensor* TfLiteInterpreterGetTensor(Interpreter* self, int index) {
  if (index < 0 || index >= std::ssize(self->main.stored().tensors)) return nullptr;
  return self->reporter.pointer_from([&] { return self->main.tensor(index); });
}

FERRULE_TFLITE_API litert::Tensor* TfLiteInterpreterGetInputTensor(Interpreter* self,
                                                                   int32_t position) {
  return TfLiteInterpreterGetTensor(self, TfLiteInterpreterGetInputTensorIndex(self, position));
}

FERRULE_TFLITE_API litert::Tensor* TfLiteInterpreterGetOutputTensor(Interpreter* self,
                                                                    int32_t position) {
  return TfLiteInterpreterGetTensor(self, TfLiteInterpreterGetOutputTensorIndex(self, position));
}

FERRULE_TFLITE_API litert::Tensor* TfLiteInterpreterGetVariableTensor(Interpreter* self,
                                                                      int32_t position) {
  return self->reporter.pointer_from(
      [&] { return self->main.tensor(item_at(self->main.variables(), position, "variable")); });
}

FERRULE_TFLITE_API Status TfLiteInterpreterResizeInputTensor(Interpreter* self, int32_t position,
                                                             const int* dimensions, int32_t rank) {
  return self->reporter.status_of([&] {
    const int index = item_at(self->main.stored().inputs, position, "input");
    self->main.resize(index, dimensions, rank, /*strict=*/false);
  });
}

FERRULE_TFLITE_API Status TfLiteInterpreterSetCustomAllocationForTensor(
    Interpreter* self, int index, const CustomAllocation* memory, int64_t /*flags*/) {
  return self->reporter.status_of([&] {
    if (memory == nullptr || memory->data == nullptr) {
      fail(ErrorCode::invalid_argument, "the custom allocation has no memory");
    }
    self->main.use_memory(index, {memory->data, memory->size});
  });
}

FERRULE_TFLITE_API Status TfLiteInterpreterAllocateTensors(Interpreter* self) {
  if (self == nullptr) return Status::error;
  return self->reporter.status_of([&] { self->main.allocate(); });
}

FERRULE_TFLITE_API Status TfLiteInterpreterInvoke(Interpreter* self) {
  return self == nullptr ? Status::error : self->invoke(self->main);
}

FERRULE_TFLITE_API Status TfLiteInterpreterCancel(Interpreter* self) { return self->cancel(); }

FERRULE_TFLITE_API Status TfLiteInterpreterResetVariableTensors(Interpreter* self) {
  return self->reporter.status_of([&] { self->reset_variables(); });
}

// No tensor lies in a delegate's memory.
FERRULE_TFLITE_API Status TfLiteInterpreterEnsureTensorDataIsReadable(Interpreter* self,
                                                                      int index) {
  return TfLiteInterpreterGetTensor(self, index) == nullptr ? Status::error : Status::ok;
}
FERRULE_TFLITE_API void TfLiteSetAllowBufferHandleOutput(Interpreter* /*self*/, bool /*allow*/) {}

FERRULE_TFLITE_API int32_t TfLiteInterpreterGetSignatureCount(Interpreter* self) {
  return static_cast<int32_t>(self->core.signatures().size());
}

FERRULE_TFLITE_API const char* TfLiteInterpreterGetSignatureKey(Interpreter* self,
                                                                int32_t position) {
  return name_at(self->core.signatures(), position);
}

FERRULE_TFLITE_API SignatureRunner* TfLiteInterpreterGetSignatureRunner(Interpreter* self,
                                                                        const char* key) {
  return self->reporter.pointer_from([&] {
    const lite::StoredSignature& signature = self->signature(key);
    return new SignatureRunner{*self, signature, self->graph(signature.graph)};
  });
}

FERRULE_TFLITE_API void TfLiteSignatureRunnerDelete(SignatureRunner* self) { delete self; }

FERRULE_TFLITE_API size_t TfLiteSignatureRunnerGetInputCount(SignatureRunner* self) {
  return self->signature.inputs.size();
}

FERRULE_TFLITE_API size_t TfLiteSignatureRunnerGetOutputCount(SignatureRunner* self) {
  return self->signature.outputs.size();
}

FERRULE_TFLITE_API const char* TfLiteSignatureRunnerGetInputName(SignatureRunner* self,
                                                                 int32_t position) {
  return name_at(self->signature.inputs, position);
}

FERRULE_TFLITE_API const char* TfLiteSignatureRunnerGetOutputName(SignatureRunner* self,
                                                                  int32_t position) {
  return name_at(self->signature.outputs, position);
}

FERRULE_TFLITE_API litert::Tensor* TfLiteSignatureRunnerGetInputTensor(SignatureRunner* self,
                                                                       const char* name) {
  return self->interpreter.reporter.pointer_from(
      [&] { return self->tensors.tensor(tensor_called(self->signature.inputs, name, "input")); });
}

FERRULE_TFLITE_API litert::Tensor* TfLiteSignatureRunnerGetOutputTensor(SignatureRunner* self,
                                                                        const char* name) {
  return self->interpreter.reporter.pointer_from(
      [&] { return self->tensors.tensor(tensor_called(self->signature.outputs, name, "output")); });
}

FERRULE_TFLITE_API Status TfLiteSignatureRunnerResizeInputTensor(SignatureRunner* self,
                                                                 const char* name,
                                                                 const int* dimensions,
                                                                 int32_t rank) {
  return self->interpreter.reporter.status_of([&] {
    const int index = tensor_called(self->signature.inputs, name, "input");
    self->tensors.resize(index, dimensions, rank, /*strict=*/true);
  });
}

FERRULE_TFLITE_API Status TfLiteSignatureRunnerAllocateTensors(SignatureRunner* self) {
  return self->interpreter.reporter.status_of([&] { self->tensors.allocate(); });
}

FERRULE_TFLITE_API Status TfLiteSignatureRunnerInvoke(SignatureRunner* self) {
  return self->interpreter.invoke(self->tensors);
}

FERRULE_TFLITE_API Status TfLiteSignatureRunnerCancel(SignatureRunner* self) {
  return self->interpreter.cancel();
}

}  // namespace ferrule::compat::tflite_c
