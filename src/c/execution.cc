#include "ferrule/execution.h"

#include <utility>

#include "c/boundary.h"
#include "c/program.h"

using namespace ferrule;
using namespace ferrule::c;

struct ferrule_execution_options : ExecutionOptions {};

struct ferrule_execution {
  Program program;
  Execution execution;
  /// What ferrule_execution_output() last gave for each output.
  std::vector<ferrule_tensor> outputs;
};

namespace {

/// A ferrule_tensor that owns what it points to.
struct TensorCopy : ferrule_tensor {
  TensorCopy(TensorSpec described, Tensor fetched)
      : spec(std::move(described)), value(std::move(fetched)) {
    static_cast<ferrule_tensor&>(*this) = describe(spec, value.info(), value.bytes().data());
  }

  TensorSpec spec;
  Tensor value;
};

template <typename Handle>
auto& unwrap(Handle* execution) {
  return required(execution, "execution")->execution;
}

/// The caller's bytes as a value of `shape` for the tensor that `spec` describes.
Tensor borrow(const TensorSpec& spec, const Shape& shape, const void* data, size_t size) {
  // Copying the quantization would allocate, and an execution has no use for it.
  TensorInfo info{spec.info.dtype, shape};
  if (size != info.byte_size()) {
    fail(ErrorCode::invalid_input, "{} is {}, which takes {} bytes, and was given {}",
         quote(spec.name), to_string(info), info.byte_size(), size);
  }
  return Tensor::borrow(std::move(info), bytes_at(data, size, "data"));
}

const TensorSpec& input_at(const ferrule_execution* execution, int index) {
  return item_at(required(execution, "execution")->program.inputs(), index, "input");
}

}  // namespace

void ferrule_tensor_free(ferrule_tensor* tensor) { delete static_cast<TensorCopy*>(tensor); }

ferrule_status ferrule_execution_options_create(ferrule_execution_options** options) {
  return produce(options, [] { return new ferrule_execution_options; });
}

void ferrule_execution_options_free(ferrule_execution_options* options) { delete options; }

ferrule_status ferrule_execution_options_keep(ferrule_execution_options* options,
                                              const char* tensor) {
  return guarded(
      [&] { required(options, "options")->keep.emplace_back(required(tensor, "tensor")); });
}

ferrule_status ferrule_execution_options_keep_all(ferrule_execution_options* options) {
  return guarded([&] { required(options, "options")->keep_all = true; });
}

ferrule_status ferrule_execution_options_carry(ferrule_execution_options* options,
                                               const char* output, const char* input) {
  return guarded([&] {
    required(options, "options")
        ->carry.push_back({required(output, "output"), required(input, "input")});
  });
}

ferrule_status ferrule_execution_create(const ferrule_program* program,
                                        const ferrule_execution_options* options,
                                        ferrule_execution** execution) {
  return produce(execution, [&] {
    const Program& compiled = required(program, "program")->program;
    return new ferrule_execution{
        compiled, options == nullptr ? Execution(compiled) : Execution(compiled, *options),
        program->outputs};
  });
}

void ferrule_execution_free(ferrule_execution* execution) { delete execution; }

ferrule_status ferrule_execution_set_input(ferrule_execution* execution, int index,
                                           const void* data, size_t size) {
  return guarded([&] {
    const TensorSpec& input = input_at(execution, index);
    unwrap(execution).set_input(index, borrow(input, input.info.shape, data, size));
  });
}

ferrule_status ferrule_execution_set_input_with_shape(ferrule_execution* execution, int index,
                                                      const int64_t* shape, int rank,
                                                      const void* data, size_t size) {
  return guarded([&] {
    const TensorSpec& input = input_at(execution, index);
    unwrap(execution).set_input(index, borrow(input, shape_at(shape, rank), data, size));
  });
}

ferrule_status ferrule_execution_bind_input(ferrule_execution* execution, int index,
                                            const void* data, size_t size) {
  return guarded([&] { unwrap(execution).bind_input(index, bytes_at(data, size, "data")); });
}

ferrule_status ferrule_execution_bind_output(ferrule_execution* execution, int index, void* data,
                                             size_t size) {
  return guarded([&] {
    unwrap(execution).bind_output(index, array_at(static_cast<std::byte*>(data), size, "data"));
  });
}

void ferrule_execution_unbind(ferrule_execution* execution) {
  if (execution != nullptr) execution->execution.unbind();
}

ferrule_status ferrule_execution_run(ferrule_execution* execution) {
  return guarded([&] { unwrap(execution).run(); });
}

ferrule_status ferrule_execution_run_to(ferrule_execution* execution, int stop) {
  return guarded([&] { unwrap(execution).run_to(stop); });
}

ferrule_status ferrule_execution_run_range(ferrule_execution* execution, int start, int stop) {
  return guarded([&] { unwrap(execution).run_from(start, stop); });
}

int ferrule_execution_position(const ferrule_execution* execution) {
  return execution == nullptr ? 0 : execution->execution.position();
}

void ferrule_execution_cancel(ferrule_execution* execution) {
  if (execution != nullptr) execution->execution.cancel();
}

ferrule_status ferrule_execution_release_memory(ferrule_execution* execution) {
  return guarded([&] { unwrap(execution).release_memory(); });
}

ferrule_status ferrule_execution_output(ferrule_execution* execution, int index,
                                        const ferrule_tensor** output) {
  return produce(output, [&] {
    const Tensor& value = unwrap(execution).peek_output(index);
    const auto at = static_cast<size_t>(index);
    execution->outputs[at] =
        describe(execution->program.outputs()[at], value.info(), value.bytes().data());
    return &execution->outputs[at];
  });
}

ferrule_status ferrule_execution_fetch(const ferrule_execution* execution, const char* tensor,
                                       ferrule_tensor** copy) {
  return produce(copy, [&] {
    const TensorRef wanted(required(tensor, "tensor"));
    return new TensorCopy(unwrap(execution).describe(wanted), unwrap(execution).fetch(wanted));
  });
}

ferrule_status ferrule_execution_feed(ferrule_execution* execution, const char* tensor,
                                      const void* data, size_t size) {
  return guarded([&] {
    const TensorRef wanted(required(tensor, "tensor"));
    TensorSpec spec = unwrap(execution).describe(wanted);
    // The caller passes no shape, so a dynamic tensor keeps the shape that the run gave it.
    if (spec.is_dynamic) spec.info = unwrap(execution).fetch(wanted).info();
    unwrap(execution).feed(wanted, borrow(spec, spec.info.shape, data, size));
  });
}

ferrule_status ferrule_execution_reset_variables(ferrule_execution* execution) {
  return guarded([&] { unwrap(execution).reset_variables(); });
}

ferrule_status ferrule_execution_share_variables(ferrule_execution* execution,
                                                 ferrule_execution* other) {
  return guarded([&] { unwrap(execution).share_variables(required(other, "other")->execution); });
}
