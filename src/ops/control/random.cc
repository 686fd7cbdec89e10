#include "ops/control/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

/// Number `position` of the SplitMix64 stream that starts from `key`.
uint64_t random_bits(uint64_t key, uint64_t position) noexcept {
  uint64_t bits = key + (position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// It takes only the bits that a T holds, so that it cannot round up to 1.
template <typename T>
T below_one(uint64_t bits) noexcept {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  return static_cast<T>(bits >> (64 - kDigits)) / static_cast<T>(uint64_t{1} << kDigits);
}

/// By the transform of Box and Muller, which gives two values at a time.
template <typename T>
void fill_normally(uint64_t key, std::span<T> values) noexcept {
  for (size_t i = 0; i < values.size(); i += 2) {
    const double radius = std::sqrt(-2 * std::log(1 - below_one<double>(random_bits(key, i))));
    const double angle = 2 * std::numbers::pi * below_one<double>(random_bits(key, i + 1));
    values[i] = static_cast<T>(radius * std::cos(angle));
    if (i + 1 < values.size()) values[i + 1] = static_cast<T>(radius * std::sin(angle));
  }
}

}  // namespace

void RandomKey::list_attributes(Attributes& list) const {
  list.add("site", site);
  list.add("seed", seed);
}

void RandomKey::infer(InferContext& context) const {
  context.expect_operands(0);
  if (context.output().dtype != DType::int64) refuse_types(context);
}

void RandomKey::run(HostContext& context) const {
  RandomState& state = context.host.variables().random;
  uint64_t key = seed.value_or(state.seed);
  for (const uint64_t part : {state.run, site, state.draws[site]++}) key = random_bits(key, part);
  const std::shared_ptr<Tensor> result = context.host.allocate({DType::int64, {}});
  result->mutable_values<int64_t>()[0] = static_cast<int64_t>(key);
  context.outputs[0] = result;
}

void RandomValues::list_attributes(Attributes& list) const { list.add("is_normal", is_normal); }

void RandomValues::infer(InferContext& context) const {
  context.expect_operands(2);
  const DType dtype = context.output().dtype;
  if (dtype != DType::float32 && dtype != DType::float64) refuse_types(context);
  movement::expect_one_value(context, 1, DType::int64);
  context.output_shapes[0] = movement::known_shape(context, 0);
}

Status RandomValues::evaluate(const EvalContext& context) const noexcept {
  const auto key = static_cast<uint64_t>(context.integer(1, 0));
  const auto count = static_cast<size_t>(context.output().shape.element_count());
  visit_among<float, double>(context.output().dtype, [&]<typename T>(T) {
    T* const values = context.out<T>();
    if (is_normal) return fill_normally(key, std::span(values, count));
    for (size_t i = 0; i < count; ++i) values[i] = below_one<T>(random_bits(key, i));
  });
  return {};
}

}  // namespace ferrule::ops
