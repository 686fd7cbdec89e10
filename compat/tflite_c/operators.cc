// The functions with which an application defines a TfLiteOperator, and those that its code calls.
// The opaque structs of the interface are the plain ones.
#include <cstdarg>
#include <cstdint>
#include <functional>
#include <new>

#include "tflite_c/custom_kernel.h"
#include "tflite_c/held_tensor.h"

namespace ferrule::compat::tflite_c {
namespace {

using litert::Context;
using Stage = Status (*)(Context*, litert::Node*);
using StageWithData = Status (*)(void*, Context*, litert::Node*);

/// `function` takes the operator's user data first.
template <typename Member, typename Function>
Status set_with_data(Operator* op, Member KernelCode::* member, Function function) noexcept {
  if (op == nullptr || function == nullptr) return Status::error;
  return Reporter().status_of([&] { op->code.*member = std::bind_front(function, op->user_data); });
}

int index_at(const litert::Ints* indices, int position) noexcept {
  const bool exists = position >= 0 && position < indices->size;
  return exists ? indices->values()[static_cast<size_t>(position)] : -1;
}

litert::Tensor* tensor_at(const Context* context, int index) noexcept {
  const bool exists = index >= 0 && static_cast<size_t>(index) < context->tensor_count;
  return exists ? context->tensors + index : nullptr;
}

Status give_array(const litert::Ints* array, const int** values, int* size) noexcept {
  *values = array->values().data();
  *size = array->size;
  return Status::ok;
}

}  // namespace

FERRULE_TFLITE_API Operator* TfLiteOperatorCreate(int builtin_code, const char* name, int version,
                                                  void* user_data) {
  return new (std::nothrow) Operator{builtin_code, name, version, user_data};
}

/// The name that it had in release 2.17.
FERRULE_TFLITE_API Operator* TfLiteOperatorCreateWithData(int builtin_code, const char* name,
                                                          int version, void* user_data) {
  return TfLiteOperatorCreate(builtin_code, name, version, user_data);
}

FERRULE_TFLITE_API void TfLiteOperatorDelete(Operator* op) { delete op; }
FERRULE_TFLITE_API int TfLiteOperatorGetBuiltInCode(const Operator* op) { return op->builtin_code; }

FERRULE_TFLITE_API const char* TfLiteOperatorGetCustomName(const Operator* op) {
  return op == nullptr ? nullptr : op->name;
}

FERRULE_TFLITE_API int TfLiteOperatorGetVersion(const Operator* op) {
  return op == nullptr ? -1 : op->version;
}

FERRULE_TFLITE_API void* TfLiteOperatorGetUserData(const Operator* op) {
  return op == nullptr ? nullptr : op->user_data;
}

FERRULE_TFLITE_API void TfLiteOperatorSetInit(Operator* op,
                                              void* (*create)(Context*, const char*, size_t)) {
  op->code.create = create;
}

FERRULE_TFLITE_API void TfLiteOperatorSetFree(Operator* op, void (*destroy)(Context*, void*)) {
  op->code.destroy = destroy;
}

FERRULE_TFLITE_API void TfLiteOperatorSetPrepare(Operator* op, Stage prepare) {
  op->code.prepare = prepare;
}

FERRULE_TFLITE_API void TfLiteOperatorSetInvoke(Operator* op, Stage invoke) {
  op->code.invoke = invoke;
}

FERRULE_TFLITE_API Status TfLiteOperatorSetInitWithData(Operator* op,
                                                        void* (*create)(void*, Context*,
                                                                        const char*, size_t)) {
  return set_with_data(op, &KernelCode::create, create);
}

FERRULE_TFLITE_API Status TfLiteOperatorSetFreeWithData(Operator* op,
                                                        void (*destroy)(void*, Context*, void*)) {
  return set_with_data(op, &KernelCode::destroy, destroy);
}

FERRULE_TFLITE_API Status TfLiteOperatorSetPrepareWithData(Operator* op, StageWithData prepare) {
  return set_with_data(op, &KernelCode::prepare, prepare);
}

FERRULE_TFLITE_API Status TfLiteOperatorSetInvokeWithData(Operator* op, StageWithData invoke) {
  return set_with_data(op, &KernelCode::invoke, invoke);
}

/// It only permits an output to share an input's memory.
FERRULE_TFLITE_API void TfLiteOperatorSetInplaceOperator(Operator* /*op*/, uint64_t /*flags*/) {}

FERRULE_TFLITE_API int TfLiteOpaqueNodeNumberOfInputs(const litert::Node* node) {
  return node->inputs->size;
}

FERRULE_TFLITE_API int TfLiteOpaqueNodeNumberOfOutputs(const litert::Node* node) {
  return node->outputs->size;
}

FERRULE_TFLITE_API int TfLiteOpaqueNodeGetInputTensorIndex(const litert::Node* node, int position) {
  return index_at(node->inputs, position);
}

FERRULE_TFLITE_API int TfLiteOpaqueNodeGetOutputTensorIndex(const litert::Node* node,
                                                            int position) {
  return index_at(node->outputs, position);
}

FERRULE_TFLITE_API Status TfLiteOpaqueNodeInputs(const litert::Node* node, const int** indices,
                                                 int* count) {
  return give_array(node->inputs, indices, count);
}

FERRULE_TFLITE_API Status TfLiteOpaqueNodeOutputs(const litert::Node* node, const int** indices,
                                                  int* count) {
  return give_array(node->outputs, indices, count);
}

FERRULE_TFLITE_API litert::Tensor* TfLiteOpaqueNodeGetInput(const Context* context,
                                                            const litert::Node* node,
                                                            int position) {
  return tensor_at(context, index_at(node->inputs, position));
}

FERRULE_TFLITE_API litert::Tensor* TfLiteOpaqueNodeGetOutput(const Context* context,
                                                             const litert::Node* node,
                                                             int position) {
  return tensor_at(context, index_at(node->outputs, position));
}

FERRULE_TFLITE_API void* TfLiteOpaqueNodeGetUserData(const litert::Node* node) {
  return node->kernel;
}

FERRULE_TFLITE_API Status TfLiteOpaqueNodeGetCustomInitialData(const litert::Node* node,
                                                               const void** options, int* size) {
  *options = node->custom_options;
  *size = node->custom_options_size;
  return Status::ok;
}

FERRULE_TFLITE_API litert::Tensor* TfLiteOpaqueContextGetOpaqueTensor(const Context* context,
                                                                      int index) {
  return tensor_at(context, index);
}

FERRULE_TFLITE_API Status TfLiteOpaqueContextResizeTensor(Context* context, litert::Tensor* tensor,
                                                          litert::Ints* dimensions) {
  return context->resize_tensor(context, tensor, dimensions);
}

FERRULE_TFLITE_API Status TfLiteOpaqueContextGetSizeOfType(Context* /*context*/, litert::Type type,
                                                           size_t* size) {
  *size = element_size(type);
  return *size > 0 ? Status::ok : Status::error;
}

FERRULE_TFLITE_API void TfLiteOpaqueContextReportErrorVa(Context* context, const char* format,
                                                         va_list arguments) {
  reporter_of(*context).report_list(format, arguments);
}

FERRULE_TFLITE_API void TfLiteOpaqueContextReportError(Context* context, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  TfLiteOpaqueContextReportErrorVa(context, format, arguments);
  va_end(arguments);
}

}  // namespace ferrule::compat::tflite_c
