#include "ops/sequence/svdf.h"

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/linear/weighted_sum.h"
#include "ops/sequence/step_arithmetic.h"

namespace ferrule::ops {
namespace {

constexpr size_t kFeatureWeights = 1;
constexpr size_t kTimeWeights = 2;
constexpr size_t kBias = 3;
constexpr size_t kNewState = 1;

struct Sizes {
  Sizes(const Svdf& layer, const Operands& operands) noexcept
      : batches(operands.input(0).shape[0]),
        width(operands.input(0).shape[1]),
        filters(operands.input(kTimeWeights).shape[0]),
        memory(operands.input(kTimeWeights).shape[1]),
        units(filters / layer.rank),
        terms(memory * layer.rank) {}

  /// How many values filter_floats() takes from its memory.
  size_t value_count() const noexcept { return static_cast<size_t>(width + filters + terms); }

  int64_t batches;
  int64_t width;
  int64_t filters;
  int64_t memory;
  int64_t units;
  /// How many values of the state go into one output.
  int64_t terms;
};

template <typename Arithmetic>
void filter_floats(const Svdf& layer, const Operands& operands, Arithmetic& math,
                   typename Arithmetic::Value* memory) {
  using Value = typename Arithmetic::Value;
  const Sizes sizes(layer, operands);
  const std::span<Value> input = take(memory, sizes.width);
  const std::span<Value> responses = take(memory, sizes.filters);
  const std::span<Value> state = take(memory, sizes.terms);
  for (int64_t batch = 0; batch < sizes.batches; ++batch) {
    load_row(math, 0, batch, input);
    std::ranges::fill(responses, Value{});
    math.multiply_add(kFeatureWeights, input, responses);
    auto response = responses.begin();
    for (int64_t unit = 0; unit < sizes.units; ++unit) {
      const int64_t at = batch * sizes.units + unit;
      load_row(math, Svdf::kState, at, state);
      for (auto oldest = state.begin(); oldest != state.end(); oldest += sizes.memory) {
        *std::copy(oldest + 1, oldest + sizes.memory, oldest) = *response++;
      }
      store_from(math, kNewState, at * sizes.terms, state);
      Value sum = math.dot(kTimeWeights, unit * sizes.terms, state);
      if (operands.has_input(kBias)) sum = sum + math.term(math.load(kBias, unit));
      math.store(0, at, Arithmetic::activate(layer.activation, sum));
    }
  }
}

void filter_integers(const Sizes& sizes, const EvalContext& context) noexcept {
  const auto scale = [&](size_t input) { return context.input(input).quantization.scale(); };
  const auto to_state =
      FixedMultiplier::from(scale(0) * scale(kFeatureWeights) / scale(Svdf::kState));
  const auto to_result = FixedMultiplier::from(scale(Svdf::kState) * scale(kTimeWeights) /
                                               context.output().quantization.scale());
  const int32_t zero_point = context.input(0).quantization.zero_point();
  auto* state = context.out<int16_t>(kNewState);
  for (int64_t at = 0; at < sizes.batches * sizes.filters; ++at) {
    const int8_t* input = context.in<int8_t>(0) + at / sizes.filters * sizes.width;
    const int8_t* weights = context.in<int8_t>(kFeatureWeights) + at % sizes.filters * sizes.width;
    const int32_t response = dot_product({input, input + sizes.width}, zero_point, weights);
    const int16_t* oldest = context.in<int16_t>(Svdf::kState) + at * sizes.memory;
    *std::copy(oldest + 1, oldest + sizes.memory, state + at * sizes.memory) =
        saturate<int16_t>(to_state.apply(response));
  }
  const QuantizedOutput output(context.output());
  for (int64_t at = 0; at < sizes.batches * sizes.units; ++at) {
    const int64_t unit = at % sizes.units;
    const int16_t* x = state + at * sizes.terms;
    const int16_t* w = context.in<int16_t>(kTimeWeights) + unit * sizes.terms;
    // The accumulator has 32 bits and wraps.
    uint32_t sum =
        sum_of(sizes.terms, [=](int64_t i) { return static_cast<uint32_t>(x[i] * w[i]); });
    if (context.has_input(kBias)) sum += static_cast<uint32_t>(context.in<int32_t>(kBias)[unit]);
    context.out<int8_t>()[at] = output.store<int8_t>(to_result.apply(static_cast<int32_t>(sum)));
  }
}

void check_svdf_types(const Svdf& layer, const Operands& operands) {
  using enum DType;
  const bool is_integer = operands.input(0).dtype == int8;
  const DType weights = is_integer ? int8 : operands.input(kFeatureWeights).dtype;
  expect_type(operands, 0, is_integer ? int8 : float32, /*may_be_shifted=*/true);
  expect_type(operands, kFeatureWeights, is_8_bit(weights) ? weights : float32);
  expect_type(operands, kTimeWeights, is_integer ? int16 : weights);
  expect_type(operands, kBias, is_integer ? int32 : float32);
  expect_type(operands, Svdf::kState, is_integer ? int16 : float32);
  expect_one_type(operands, 1, {float32, int8});
  expect_8_bit_scales(operands, 1);
  if (operands.output(kNewState).dtype != operands.input(Svdf::kState).dtype)
    refuse_types(operands);
  if (is_integer && layer.activation != Nonlinearity::none) {
    fail(ErrorCode::unsupported, "its activation is not implemented for integers");
  }
}

}  // namespace

void Svdf::list_attributes(Attributes& list) const {
  list.add("rank", rank);
  list.add("activation", enumerator_name(activation));
  list.add("input_range", enumerator_name(input_range));
}

void Svdf::infer(InferContext& context) const {
  context.expect_operands(3, 2, 2);
  if (!context.has_input(kState)) fail(ErrorCode::invalid_model, "it lacks its state");
  check_svdf_types(*this, context);
  const Shape& input = context.input(0).shape;
  const Shape& features = context.input(kFeatureWeights).shape;
  const Shape& times = context.input(kTimeWeights).shape;
  if (input.rank() != 2 || features.rank() != 2 || times.rank() != 2 || input[1] != features[1] ||
      features[0] != times[0] || features.element_count() == 0 || times.element_count() == 0) {
    fail(ErrorCode::invalid_model,
         "input {}, feature weights {} and time weights {} must be [N, C], [F, C] and [F, T], and "
         "the weights not empty",
         to_string(input), to_string(features), to_string(times));
  }
  if (rank < 1 || times[0] % rank != 0) {
    fail(ErrorCode::invalid_model, "its rank, {}, must divide its {} filters", rank, times[0]);
  }
  const Shape state{input[0], times.element_count()};
  if (context.input(kState).shape != state) {
    fail(ErrorCode::invalid_model, "the shape of its state is {} and must be {} for the input {}",
         to_string(context.input(kState).shape), to_string(state), to_string(input));
  }
  const int64_t units = times[0] / rank;
  if (context.has_input(kBias) && context.input(kBias).shape.element_count() != units) {
    fail(ErrorCode::invalid_model, "a bias of shape {} does not fit its {} outputs",
         to_string(context.input(kBias).shape), units);
  }
  context.output_shapes[0] = {input[0], units};
  context.output_shapes[kNewState] = state;
}

size_t Svdf::scratch_bytes(const Operands& operands) const {
  if (operands.input(0).dtype == DType::int8) return 0;
  const Sizes sizes(*this, operands);
  return sizes.value_count() * sizeof(float) + static_cast<size_t>(sizes.width);
}

Status Svdf::evaluate(const EvalContext& context) const noexcept {
  const Sizes sizes(*this, context);
  if (context.input(0).dtype == DType::int8) {
    filter_integers(sizes, context);
    return {};
  }
  auto* memory = reinterpret_cast<float*>(context.scratch);
  FloatArithmetic arithmetic(context, input_range,
                             reinterpret_cast<int8_t*>(memory + sizes.value_count()));
  filter_floats(*this, context, arithmetic, memory);
  return {};
}

void Svdf::bound(const BoundContext& context) const {
  const Sizes sizes(*this, context);
  std::vector<Estimate> memory(sizes.value_count());
  ErrorArithmetic arithmetic(context, input_range, std::max(sizes.width, sizes.terms + 1));
  filter_floats(*this, context, arithmetic, memory.data());
}

int64_t Svdf::macs(const Operands& operands) const {
  const Sizes sizes(*this, operands);
  return checked_multiply(sizes.batches, sizes.filters * (sizes.width + sizes.memory))
      .value_or(std::numeric_limits<int64_t>::max());
}

}  // namespace ferrule::ops
