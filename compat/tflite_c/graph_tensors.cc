#include "tflite_c/graph_tensors.h"

#include <algorithm>

#include "base/fail.h"

namespace ferrule::compat::tflite_c {
namespace {

constexpr const char* kNotAllocated = "is not allocated; call AllocateTensors first";
constexpr const char* kNotComputed = "has no value: no Invoke has succeeded since it was allocated";
constexpr const char* kFailed = "has no value: the last Invoke failed";
constexpr const char* kIntermediate =
    "is no input, output, variable or constant; give it a custom allocation to read it";

}  // namespace

GraphTensors::GraphTensors(lite::Interpreter& interpreter, int number, const Reporter& reporter)
    : interpreter_(interpreter),
      number_(number),
      graph_(interpreter.graph(number)),
      reporter_(reporter),
      tensors_(stored().tensors.size()) {
  for (const int index : stored().inputs) tensor(index);
  for (const int index : stored().outputs) tensor(index);
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    if (graph_.tensor(index).is_variable) variables_.push_back(index);
  }
}

litert::Tensor* GraphTensors::tensor(int index) {
  const lite::StoredTensor& stored = graph_.tensor(index);
  litert::Tensor& result = tensors_[static_cast<size_t>(index)];
  const auto [held, is_new] = held_.try_emplace(index, result, stored, reporter_);
  if (is_new) place(index, held->second);
  return &result;
}

void GraphTensors::place(int index, HeldTensor& held) {
  litert::Tensor& tensor = held.tensor();
  held.set_dimensions(graph_.dimensions(index));
  held.missing = nullptr;
  if (graph_.is_constant(index)) {
    const std::span<const std::byte> bytes = graph_.tensor(index).bytes;
    const bool is_dense = element_size(tensor.type) > 0 && !graph_.tensor(index).sparsity;
    tensor.allocation = litert::Allocation::constant;
    tensor.data = const_cast<std::byte*>(bytes.data());
    if (!is_dense) tensor.byte_size = bytes.size();
  } else if (!graph_.is_allocated()) {
    tensor.data = nullptr;
    held.missing = kNotAllocated;
  } else if (tensor.is_variable) {
    tensor.allocation = litert::Allocation::persistent;
    std::ranges::copy(graph_.read(index)->bytes(), held.use_own_memory().begin());
  } else if (const auto custom = custom_memory_.find(index); custom != custom_memory_.end()) {
    graph_.lend(index, custom->second);
    tensor.allocation = litert::Allocation::custom;
    tensor.data = custom->second.data();
    if (!graph_.is_input(index)) place_result(index, held);
  } else if (graph_.is_input(index)) {
    tensor.data = graph_.input_memory(index).data();
  } else if (std::ranges::count(stored().outputs, index) > 0) {
    const std::span<std::byte> memory = held.use_own_memory();
    if (!graph_.is_dynamic(index)) graph_.lend(index, memory);
    place_result(index, held);
  } else {
    held.missing = kIntermediate;
  }
}

void GraphTensors::place_result(int index, HeldTensor& held) {
  held.missing = kNotComputed;
  results_[index] = graph_.is_dynamic(index);
}

void GraphTensors::place_all() {
  is_placed_ = false;
  for (auto& [index, held] : held_) place(index, held);
  is_placed_ = true;
}

void GraphTensors::resize(int index, const int* dimensions, int rank, bool strict) {
  if (rank < 0 || (dimensions == nullptr && rank > 0)) {
    fail(ErrorCode::invalid_argument, "the {} dimensions to resize to are missing", rank);
  }
  Index shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(dimensions[axis]);
  if (Shape(shape) == graph_.info(index).shape) return;
  graph_.resize(index, Shape(shape), strict);
  place(index, held_.at(index));
}

void GraphTensors::use_memory(int index, std::span<std::byte> memory) {
  litert::Tensor& target = *tensor(index);
  if (graph_.is_constant(index) || target.is_variable) {
    fail(ErrorCode::unsupported, "tensor {} is a constant or a variable, which stays where it is",
         index);
  }
  if (graph_.is_allocated() && is_placed_) store_variables();
  if (!custom_memory_.contains(index)) graph_.keep(index);
  custom_memory_[index] = memory;
  is_placed_ = false;
  // Its size is checked by the next allocation, which may follow a resize.
  target.data = memory.size() < target.byte_size ? nullptr : memory.data();
}

void GraphTensors::allocate() {
  if (graph_.is_allocated() && is_placed_) return;
  is_placed_ = false;
  try {
    interpreter_.allocate(number_);
    place_all();
  } catch (...) {
    // Some of the memory that they point to may have been freed.
    for (auto& [index, held] : held_) {
      if (graph_.is_constant(index)) continue;
      held.tensor().data = nullptr;
      held.missing = kNotAllocated;
    }
    throw;
  }
}

void GraphTensors::store_variables() {
  for (const int index : variables_) {
    const auto held = held_.find(index);
    if (held == held_.end()) continue;
    graph_.write(index, Tensor::borrow(graph_.info(index), held->second.bytes()));
  }
}

void GraphTensors::fetch_variables() {
  for (const int index : variables_) {
    if (const auto held = held_.find(index); held != held_.end()) place(index, held->second);
  }
}

void GraphTensors::invoke() {
  if (graph_.is_allocated()) {
    if (!is_placed_) place_all();
    store_variables();
  }
  for (const auto& [index, is_dynamic] : results_) held_.at(index).missing = kFailed;
  interpreter_.invoke(number_);
  for (const auto& [index, is_dynamic] : results_) {
    HeldTensor& held = held_.at(index);
    if (is_dynamic) {
      const Value value = graph_.read(index);
      held.set_shape(value->shape());
      if (!custom_memory_.contains(index)) {
        std::ranges::copy(value->bytes(), held.use_own_memory().begin());
      }
    }
    held.missing = nullptr;
  }
  fetch_variables();
}

}  // namespace ferrule::compat::tflite_c
