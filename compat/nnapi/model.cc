// The functions that build a model.
#include "nnapi/model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "nnapi/memory.h"
#include "nnapi/operations.h"

namespace ferrule::compat::nnapi {
namespace {

/// The caller keeps a longer value alive.
constexpr size_t kMostCopiedBytes = 128;

void set_value(Operand& operand, std::span<const std::byte> value,
               std::shared_ptr<const void> owner) {
  const bool is_sized = operand.has_known_shape() || operand.dimensions.empty();
  expect(value.empty() || (is_sized && value.size() == operand.byte_size()),
         "a value's length differs from its operand's");
  operand.role = value.empty() ? Operand::Role::omitted : Operand::Role::constant;
  operand.value = value;
  operand.owner = std::move(owner);
}

std::vector<uint32_t> operand_list(const Network& network, const uint32_t* first, uint32_t count) {
  const std::span list = array_at(first, count);
  for (const uint32_t index : list) item_at(network.operands, index);
  return {list.begin(), list.end()};
}

/// By operand, whether it has a value before any operation runs.
std::vector<bool> given_operands(const Network& network) {
  std::vector<bool> is_given;
  for (const Operand& operand : network.operands) {
    is_given.push_back(operand.role != Operand::Role::computed);
    expect(operand.kind != Kind::per_channel_tensor || !operand.scales.empty(),
           "a per-channel operand has no scales");
  }
  for (const uint32_t input : network.inputs) {
    expect(!is_given[input], "an input of the model has a value, or is listed twice");
    is_given[input] = true;
  }
  return is_given;
}

void check_writers(const Network& network, const std::vector<bool>& is_given) {
  std::vector<bool> is_written(is_given.size());
  for (const Operation& operation : network.operations) {
    for (const uint32_t output : operation.outputs) {
      expect(!is_given[output] && !is_written[output], "an operand gets a value twice");
      is_written[output] = true;
    }
  }
  for (const uint32_t output : network.outputs) {
    expect(is_written[output], "an output of the model is not computed, or is listed twice");
    is_written[output] = false;
  }
}

/// Keeps the caller's order where it can, since neighbours are what fuses.
std::vector<size_t> running_order(const Network& network) {
  const std::vector<bool> is_given = given_operands(network);
  check_writers(network, is_given);
  std::vector<size_t> missing(network.operations.size());
  std::vector<std::vector<size_t>> readers(network.operands.size());
  std::set<size_t> ready;
  for (size_t i = 0; i < missing.size(); ++i) {
    for (const uint32_t input : network.operations[i].inputs) {
      if (is_given[input]) continue;
      ++missing[i];
      readers[input].push_back(i);
    }
    if (missing[i] == 0) ready.insert(i);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const uint32_t output : network.operations[order.back()].outputs) {
      for (const size_t reader : readers[output]) {
        if (--missing[reader] == 0) ready.insert(reader);
      }
    }
  }
  expect(order.size() == missing.size(), "an operation reads an operand that never gets a value");
  return order;
}

}  // namespace

FERRULE_NNAPI int ANeuralNetworksModel_create(ModelHandle** model) {
  return produce(model, [] { return new ModelHandle; });
}

FERRULE_NNAPI void ANeuralNetworksModel_free(ModelHandle* model) { delete model; }

FERRULE_NNAPI int ANeuralNetworksModel_addOperand(ModelHandle* model, const OperandType* type) {
  return guarded([&] {
    const OperandType& given = required(type);
    required(model).unfinished().operands.emplace_back(given);
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_setOperandValue(ModelHandle* model, int32_t index,
                                                       const void* buffer, size_t length) {
  return guarded([&] {
    const std::span value = array_at(static_cast<const std::byte*>(buffer), length);
    Operand& operand = item_at(required(model).unfinished().operands, index);
    if (length > kMostCopiedBytes) return set_value(operand, value, nullptr);
    const auto copy = std::make_shared<std::vector<std::byte>>(value.begin(), value.end());
    set_value(operand, *copy, copy);
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_setOperandValueFromMemory(ModelHandle* model, int32_t index,
                                                                 const MemoryHandle* memory,
                                                                 size_t offset, size_t length) {
  return guarded([&] {
    const std::shared_ptr<Memory> source = required(memory).memory;
    Operand& operand = item_at(required(model).unfinished().operands, index);
    expect(!source->tensor && length > 0, "this memory cannot hold a constant");
    set_value(operand, source->part(offset, length, Access::read), source);
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_setOperandValueFromModel(ModelHandle* model, int32_t index,
                                                                const ModelHandle* value) {
  return guarded([&] {
    required(value).finished();
    Operand& operand = item_at(required(model).unfinished().operands, index);
    expect(operand.kind == Kind::model, "the operand is not of the type MODEL");
    // Only IF and WHILE read it, which no device here supports.
    operand.role = Operand::Role::constant;
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ModelHandle* model, int32_t index, const ChannelScales* parameters) {
  return guarded([&] {
    const auto& [axis, count, first] = required(parameters);
    Operand& operand = item_at(required(model).unfinished().operands, index);
    const std::span scales = array_at(first, count);
    expect(operand.kind == Kind::per_channel_tensor && count > 0 &&
               item_at(operand.dimensions, axis) == count,
           "the scales do not fit the operand");
    expect(
        std::ranges::all_of(scales, [](float scale) { return scale > 0 && std::isfinite(scale); }),
        "a scale is not positive");
    operand.scales.assign(scales.begin(), scales.end());
    operand.quantized_axis = static_cast<int32_t>(axis);
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_addOperation(ModelHandle* model, int32_t code,
                                                    uint32_t input_count, const uint32_t* inputs,
                                                    uint32_t output_count,
                                                    const uint32_t* outputs) {
  return guarded([&] {
    required(inputs);
    required(outputs);
    Network& network = required(model).unfinished();
    Operation operation{code, operand_list(network, inputs, input_count),
                        operand_list(network, outputs, output_count)};
    check_signature(network.operands, operation);
    network.operations.push_back(std::move(operation));
  });
}

FERRULE_NNAPI int ANeuralNetworksModel_identifyInputsAndOutputs(ModelHandle* model,
                                                                uint32_t input_count,
                                                                const uint32_t* inputs,
                                                                uint32_t output_count,
                                                                const uint32_t* outputs) {
  return guarded([&] {
    Network& network = required(model).unfinished();
    std::vector<uint32_t> results = operand_list(network, outputs, output_count);
    network.inputs = operand_list(network, inputs, input_count);
    network.outputs = std::move(results);
  });
}

/// It only allows less precision, which no device here makes use of.
FERRULE_NNAPI int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ModelHandle* model,
                                                                        bool /*allow*/) {
  return guarded([&] { required(model).unfinished(); });
}

FERRULE_NNAPI int ANeuralNetworksModel_finish(ModelHandle* model) {
  return guarded([&] {
    Network& network = required(model).unfinished();
    expect(!network.outputs.empty(), "the model has no outputs");
    network.order = running_order(network);
  });
}

}  // namespace ferrule::compat::nnapi
