// Writes operations into a Description, and gives the rules of operations.h their operands.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "description/description.h"
#include "nnapi/model.h"

namespace ferrule::compat::nnapi {

class Translator {
 public:
  /// `operands` are those of `network`, with what an execution adds about the inputs.
  Translator(const Network& network, std::span<const Operand> operands)
      : network_(network), operands_(operands) {}

  /// Throws `unsupported` at what no .tflite operator expresses.
  void add(const Operation& operation);
  /// An operand that nothing here computes is an input.
  const std::vector<uint32_t>& inputs() const noexcept { return inputs_; }
  Model load(std::span<const uint32_t> outputs) &&;

  // The rest is for the operation that is being added, whose inputs and outputs they take by
  // position.

  size_t input_count() const noexcept { return operation_->inputs.size(); }
  size_t output_count() const noexcept { return operation_->outputs.size(); }
  const Operand& input(size_t i) const { return operands_[operation_->inputs[i]]; }
  const Operand& output(size_t i = 0) const { return operands_[operation_->outputs[i]]; }
  bool has(size_t i) const { return i < input_count() && input(i).role != Operand::Role::omitted; }

  /// These throw `unsupported` unless the input is a constant.
  std::vector<int32_t> integers(size_t i) const;
  int32_t integer(size_t i) const { return integers(i).front(); }
  float real(size_t i) const;
  /// False for one that is left out.
  bool flag(size_t i) const { return has(i) && value(i).front() != std::byte{0}; }

  /// The description's tensors.
  int32_t tensor(size_t i);
  std::vector<int32_t> tensors(size_t first, size_t end);
  int32_t result(size_t i = 0);
  /// A tensor that has the type of `like`, and is no operand.
  int32_t temporary(const Operand& like);
  int32_t constant(const std::vector<int32_t>& values,
                   const std::vector<uint32_t>& dimensions = {});
  int32_t scalar(const Operand& like, std::span<const std::byte> value);

  void emit(std::string_view name, std::vector<int32_t> inputs, std::vector<int32_t> outputs,
            fb::OptionsUnion options = {}, std::vector<int32_t> intermediates = {});

 private:
  std::span<const std::byte> value(size_t i) const;
  fb::TensorT declaration(uint32_t index) const;

  const Network& network_;
  std::span<const Operand> operands_;
  const Operation* operation_ = nullptr;
  Description description_;
  /// From an operand to its tensor.
  std::map<uint32_t, int32_t> tensors_;
  std::vector<uint32_t> inputs_;
};

}  // namespace ferrule::compat::nnapi
