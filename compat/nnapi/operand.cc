#include "nnapi/operand.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "description/description.h"

namespace ferrule::compat::nnapi {
namespace {

struct KindFacts {
  FileType file_type;
  uint8_t bytes;
  bool is_tensor = false;
  bool has_scale = false;
  int32_t lowest_zero_point = 0;
  int32_t highest_zero_point = 0;
};

/// By Kind.
// clang-format off
constexpr std::array<KindFacts, 16> kKinds = {{
    {kFloat32, 4},
    {kInt32, 4},
    {kUint32, 4},
    {kFloat32, 4, true},
    {kInt32, 4, true},
    {kUint8, 1, true, true, 0, UINT8_MAX},
    {kBool, 1},
    {kInt16, 2, true, true},
    {kFloat16, 2, true},
    {kBool, 1, true},
    {kFloat16, 2},
    {kInt8, 1, true},
    {kUint16, 2, true, true, 0, UINT16_MAX},
    {kInt8, 1, true, true},
    {kInt8, 1, true, true, INT8_MIN, INT8_MAX},
    {kInt32, 0},
}};
// clang-format on

const KindFacts& facts_of(Kind kind) noexcept { return kKinds[static_cast<size_t>(kind)]; }

}  // namespace

Operand::Operand(const OperandType& type) : kind(static_cast<Kind>(type.type)) {
  const KindFacts& facts = item_at(kKinds, type.type);
  expect(type.rank == 0 || (facts.is_tensor && type.dimensions != nullptr),
         "an operand's dimensions do not suit its type");
  dimensions.assign(type.dimensions, type.dimensions + type.rank);
  byte_size();
  // A bias states a scale, which follows from those of its layer.
  if (kind == Kind::int32_tensor) return;
  expect(facts.has_scale ? type.scale > 0 && std::isfinite(type.scale) : type.scale == 0,
         "an operand's scale does not suit its type");
  expect(type.zero_point >= facts.lowest_zero_point && type.zero_point <= facts.highest_zero_point,
         "an operand's zero point does not suit its type");
  if (facts.has_scale) scales = {type.scale};
  zero_point = type.zero_point;
}

bool Operand::is_tensor() const noexcept { return facts_of(kind).is_tensor; }
int8_t Operand::file_type() const noexcept { return facts_of(kind).file_type; }

bool Operand::has_known_shape() const noexcept {
  return !is_tensor() || (!dimensions.empty() && std::ranges::count(dimensions, 0U) == 0);
}

size_t Operand::byte_size() const {
  uint64_t size = facts_of(kind).bytes;
  for (const uint32_t dimension : dimensions) {
    size *= std::max(dimension, 1U);
    expect(size <= UINT32_MAX && dimension <= INT32_MAX, "an operand has over 4 GiB");
  }
  return size;
}

void Operand::refine(std::span<const uint32_t> given) {
  if (given.empty()) return;
  if (dimensions.empty() && is_tensor()) dimensions.resize(given.size());
  const auto fits = [](uint32_t own, uint32_t other) {
    return own == 0 || other == 0 || own == other;
  };
  expect(std::ranges::equal(dimensions, given, fits), "the dimensions differ from the model's");
  for (size_t axis = 0; axis < given.size(); ++axis)
    dimensions[axis] = std::max(dimensions[axis], given[axis]);
  byte_size();
}

}  // namespace ferrule::compat::nnapi
