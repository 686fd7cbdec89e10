#include "nnapi/translator.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "nnapi/operations.h"

namespace ferrule::compat::nnapi {
namespace {

fb::TensorT type_of(const Operand& operand) {
  fb::TensorT tensor;
  tensor.type = operand.file_type();
  if (operand.scales.empty()) return tensor;
  tensor.quantization = std::make_unique<fb::QuantizationT>();
  tensor.quantization->scales = operand.scales;
  tensor.quantization->zero_points = {operand.zero_point};
  tensor.quantization->axis = operand.quantized_axis;
  return tensor;
}

template <typename T>
T read_as(std::span<const std::byte> bytes) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof(T));
  return value;
}

}  // namespace

void Translator::add(const Operation& operation) {
  operation_ = &operation;
  translate(operation.code, *this);
}

Model Translator::load(std::span<const uint32_t> outputs) && {
  const auto tensors_of = [&](std::span<const uint32_t> operands) {
    std::vector<int32_t> numbers;
    for (const uint32_t index : operands) {
      if (!tensors_.contains(index))
        fail(ErrorCode::unsupported, "operand {} is not computed here", index);
      numbers.push_back(tensors_[index]);
    }
    return numbers;
  };
  return std::move(description_).load(tensors_of(inputs_), tensors_of(outputs));
}

std::span<const std::byte> Translator::value(size_t i) const {
  if (input(i).role != Operand::Role::constant)
    fail(ErrorCode::unsupported, "input {} of the operation with code {} must be a constant", i,
         operation_->code);
  return input(i).value;
}

std::vector<int32_t> Translator::integers(size_t i) const {
  if (input(i).file_type() != kInt32)
    fail(ErrorCode::invalid_model, "input {} of an operation must be int32", i);
  std::vector<int32_t> values(value(i).size() / sizeof(int32_t));
  std::memcpy(values.data(), value(i).data(), value(i).size());
  return values;
}

float Translator::real(size_t i) const {
  return input(i).kind == Kind::float16 ? static_cast<float>(read_as<Float16>(value(i)))
                                        : read_as<float>(value(i));
}

fb::TensorT Translator::declaration(uint32_t index) const {
  fb::TensorT tensor = type_of(operands_[index]);
  tensor.name = std::to_string(index);
  const std::vector<uint32_t>& declared = network_.operands[index].dimensions;
  for (const uint32_t dimension : operands_[index].dimensions) {
    const bool is_free = declared.empty() || declared[tensor.shape.size()] == 0;
    tensor.shape.push_back(static_cast<int32_t>(std::max(dimension, 1U)));
    tensor.shape_signature.push_back(is_free ? -1 : tensor.shape.back());
  }
  return tensor;
}

int32_t Translator::tensor(size_t i) {
  if (!has(i)) return kNoTensor;
  const uint32_t index = operation_->inputs[i];
  if (const auto found = tensors_.find(index); found != tensors_.end()) return found->second;
  if (input(i).role == Operand::Role::computed) inputs_.push_back(index);
  return tensors_[index] = description_.add_tensor(declaration(index), input(i).value);
}

std::vector<int32_t> Translator::tensors(size_t first, size_t end) {
  std::vector<int32_t> numbers;
  for (size_t i = first; i < end; ++i) numbers.push_back(tensor(i));
  return numbers;
}

int32_t Translator::result(size_t i) {
  const uint32_t index = operation_->outputs[i];
  return tensors_[index] = description_.add_tensor(declaration(index));
}

int32_t Translator::temporary(const Operand& like) {
  return description_.add_tensor(type_of(like));
}

int32_t Translator::scalar(const Operand& like, std::span<const std::byte> value) {
  return description_.add_tensor(type_of(like), value);
}

int32_t Translator::constant(const std::vector<int32_t>& values,
                             const std::vector<uint32_t>& dimensions) {
  fb::TensorT tensor;
  tensor.type = kInt32;
  tensor.shape.assign(dimensions.begin(), dimensions.end());
  if (dimensions.empty()) tensor.shape = {static_cast<int32_t>(values.size())};
  return description_.add_tensor(std::move(tensor), std::as_bytes(std::span(values)));
}

void Translator::emit(std::string_view name, std::vector<int32_t> inputs,
                      std::vector<int32_t> outputs, fb::OptionsUnion options,
                      std::vector<int32_t> intermediates) {
  fb::OperatorT op;
  op.inputs = std::move(inputs);
  op.outputs = std::move(outputs);
  op.options = std::move(options);
  op.intermediates = std::move(intermediates);
  description_.add_operator(builtin(name), std::move(op));
}

}  // namespace ferrule::compat::nnapi
