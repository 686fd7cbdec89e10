#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nnapi/api.h"

namespace ferrule::compat::nnapi {

/// In the order of the interface's codes.
enum class Kind : uint8_t {
  float32,
  int32,
  uint32,
  float32_tensor,
  int32_tensor,
  uint8_tensor,
  boolean,
  symmetric_int16_tensor,
  float16_tensor,
  boolean_tensor,
  float16,
  per_channel_tensor,
  uint16_tensor,
  symmetric_int8_tensor,
  int8_tensor,
  model,
};

struct Operand {
  enum class Role : uint8_t { computed, constant, omitted };

  /// Throws at a type that the interface does not allow.
  explicit Operand(const OperandType& type);

  bool is_tensor() const noexcept;
  /// The number that a .tflite file has for its elements' type.
  int8_t file_type() const noexcept;
  bool has_known_shape() const noexcept;
  /// With what is unknown taken as 1.
  size_t byte_size() const;
  /// Takes over the dimensions that it leaves unknown. Throws at one that differs.
  void refine(std::span<const uint32_t> given);

  Kind kind;
  /// 0 is an unknown dimension, and a tensor with none has an unknown rank.
  std::vector<uint32_t> dimensions;
  /// Empty unless it is quantized.
  std::vector<float> scales;
  int32_t zero_point = 0;
  int32_t quantized_axis = 0;

  Role role = Role::computed;
  std::span<const std::byte> value;
  /// Null where the caller keeps the value.
  std::shared_ptr<const void> owner;
};

}  // namespace ferrule::compat::nnapi
