#include "backends/vulkan/gpu_recipes.h"

#include <array>
#include <cmath>
#include <limits>

#include "conformance/layers.h"
#include "ops/elementwise/compare.h"
#include "ops/linear/matmul.h"
#include "ops/movement/blocks.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reverse.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::testing {
namespace {

using namespace conformance;

/// Special values first, then floats of every magnitude, mostly in the range where activations
/// curve.
Tensor wide_range(Draft& d, int largest_exponent) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array kSpecial = {0.0F,
                                   -0.0F,
                                   1.0F,
                                   -1.0F,
                                   2.0F,
                                   -3.0F,
                                   0.5F,
                                   -2.5F,
                                   Limits::quiet_NaN(),
                                   Limits::infinity(),
                                   -Limits::infinity()};
  return Tensor::generate<float>(Shape{4001}, [&](const Index& at) -> double {
    if (at[0] < 1000) return kSpecial[d.integer(0, kSpecial.size() - 1)];
    if (d.one_in(2)) return d.real(-5, 5);
    const int exponent =
        d.one_in(2) ? d.integer(-8, 6) : d.integer(-largest_exponent, largest_exponent);
    return std::ldexp(d.real(-2, 2), exponent);
  });
}

void every_function(Draft& d) {
  using enum ops::UnaryKind;
  const TensorId x = d.input(wide_range(d, 120));
  for (const auto kind :
       {abs,        ceil,       elu, erf,      exp,  floor,       gelu,         gelu_tanh,
        hard_swish, leaky_relu, log, logistic, neg,  relu_0_to_1, relu_n1_to_1, round,
        rsqrt,      sign,       sin, cos,      sqrt, square,      tanh}) {
    unary(d, x, kind);
  }
}

void roots_of_subnormals(Draft& d) {
  using enum ops::UnaryKind;
  const auto subnormal = [&](const Index& /*at*/) { return std::ldexp(d.real(-1, 1), -130); };
  const TensorId x = d.input(Tensor::generate<float>(Shape{64}, subnormal));
  for (const auto kind : {log, rsqrt, sqrt}) unary(d, x, kind);
}

void every_pair(Draft& d) {
  using enum ops::BinaryKind;
  const TensorId a = d.input(wide_range(d, 60));
  const TensorId b = d.input(wide_range(d, 60));
  for (const auto kind : {div, pow, squared_difference}) binary(d, a, b, kind);
  binary(d, a, d.constant(Tensor::generate<float>(Shape{}, [](const Index&) { return 2; })), pow);
}

/// Enough rows and columns for the tallest tile, with ragged edges.
void tall_tiles(Draft& d) {
  const TensorId image = d.input({1, d.integer(23, 26), d.integer(23, 26), d.pick({8, 10})});
  conv(d, image, d.pick({60, 63, 128}), {.kernel = {3, 3}});
}

void split_sums(Draft& d) {
  const TensorId image = d.input({1, d.integer(2, 5), d.integer(2, 5), d.pick({96, 130})});
  const TensorId result = conv(d, image, d.pick({20, 31}), {.kernel = {3, 3}});
  binary(d, result, d.input(d.shape(result)), ops::BinaryKind::add, any_activation(d));
}

void conv_per_channel(Draft& d) {
  const Shape shape = d.image_shape(d.pick({3, 8}));
  const TensorId image = d.input(shape);
  const auto groups = static_cast<int>(shape[3]);
  conv(d, image, int64_t{groups} * d.integer(1, 2), usual_layer(d, shape, 3), groups);
}

/// The kernel can be smaller or larger than the stride, and need not be a multiple of it.
void strided_transpose_conv(Draft& d) {
  const Size2d stride{d.integer(1, 3), d.integer(2, 4)};
  const ops::Window window{.stride = stride, .padding = d.pick({Padding::same, Padding::valid})};
  const Shape result{d.integer(1, 2), d.integer(5, 14), d.integer(5, 14), d.pick({3, 8})};
  const auto [y, x] = window.place(result, d.integer(1, 5), d.integer(1, 5));
  const TensorId image = d.input({result[0], y.output, x.output, d.pick({5, 8})});
  const TensorId filter = d.weights({result[3], y.kernel, x.kernel, d.shape(image)[3]}, 0);
  const TensorId wide = d.add_calibrated("transpose conv", ops::TransposeConv{window},
                                         {image, filter, d.integers(result.extents())});
  binary(d, wide, d.input(result), ops::BinaryKind::add);
}

void conv_rounding_in_float(Draft& d) {
  const TensorId image = d.input(d.image_shape(8));
  const TensorId filter = d.weights({d.pick({12, 15}), 1, 1, 8}, 0);
  d.add_calibrated("conv", ops::Conv{{}, any_activation(d), ops::Rounding::float32},
                   {image, filter, d.bias(image, filter, d.shape(filter)[0])});
}

/// Sums at both ends of the int32 range, where a table of thresholds has no spare value to mark a
/// result that no sum reaches.
void extreme_sums(Draft& d) {
  using Limits = std::numeric_limits<int32_t>;
  const auto steps = [](float scale) { return Quantization::per_tensor(scale, 0); };
  const auto extreme = [](const Index& at) { return at[0] == 0 ? Limits::min() : Limits::max(); };
  const TensorId rows = d.input(Tensor(TensorInfo{DType::int8, {1, 4}, steps(1)}));
  const TensorId weights = d.constant(d.values({DType::int8, {2, 4}, steps(1e-8F)}));
  const TensorId bias = d.constant(Tensor::generate<int32_t>(Shape{2}, extreme, steps(1e-8F)));
  d.add("fully connected", ops::FullyConnected{}, {rows, weights, bias},
        {{DType::int8, {}, steps(1)}});
}

void long_reduction(Draft& d) {
  using enum ops::ReduceKind;
  const TensorId image = d.input({1, d.integer(60, 90), d.integer(60, 90), d.pick({1, 3, 8})});
  reduce(d, image, d.pick({mean, sum, max}), {1, 2}, true);
}

void attention(Draft& d) {
  const Shape shape{d.integer(1, 3), d.integer(2, 20), d.pick({8, 10})};
  const TensorId queries = d.input(shape);
  const TensorId keys = d.input(shape);
  const TensorId scores = d.add_alike("scores", ops::BatchMatMul{false, true}, {queries, keys});
  const TensorId weights = softmax(d, scores);
  const TensorId mixed = d.add_alike("mix", ops::BatchMatMul{}, {weights, d.input(shape)});
  const TensorId matrix = d.constant(d.values(Shape{shape[2], 12}));
  const TensorId projected = d.add_alike("project", ops::BatchMatMul{}, {mixed, matrix});
  const TensorId bias = d.constant(d.values(Shape{12}));
  unary(d, binary(d, projected, bias, ops::BinaryKind::add), ops::UnaryKind::gelu);
}

void log_softmax(Draft& d) {
  d.add_alike("log softmax", ops::LogSoftmax{}, {d.input({d.integer(1, 5), d.integer(1, 1100)})});
}

void rearrangements(Draft& d) {
  const Shape shape{d.integer(1, 2), 2 * d.integer(2, 5), 2 * d.integer(2, 5), d.pick({4, 12})};
  const TensorId x = d.input(shape);
  d.add_alike("tile", ops::Tile{}, {x, d.integers({2, 1, 3, d.integer(1, 2)})});
  d.add_alike("reverse", ops::Reverse{}, {x, d.integers({d.integer(1, 3)})});
  d.add_alike("dilate", ops::Dilate{},
              {x, d.integers({1, 2, 3, d.integer(1, 2)}),
               d.constant(d.values({d.dtype(), {}, d.info(x).quantization}))});
  d.add_alike("space to depth", ops::SpaceToDepth{2}, {x});
  d.add_alike("depth to space", ops::SpaceToDepth{2, true}, {x});
  d.add_alike("gather", ops::Gather{d.integer(1, 3)}, {x, d.integers({3, 0, 3})});
  d.add_alike("broadcast", ops::BroadcastTo{}, {d.input({3, 1, 5}), d.integers({2, 3, 4, 5})});
  const auto padding = [&](const Index& at) { return at[0] % 3 == 0 ? 0 : d.integer(0, 3); };
  const TensorId paddings = d.constant(Tensor::generate<int32_t>(Shape{4, 2}, padding));
  d.add_alike("mirror", ops::MirrorPad{d.one_in(2)}, {x, paddings});
}

/// In one piece, this and long_sums() would take an invocation past the 65,535 turns at which
/// lavapipe ends its loops.
void wide_pool(Draft& d) {
  const TensorId image = d.input({1, 302, 301, d.pick({1, 4})});
  const ops::Window window{.stride = {2, 150}, .padding = Padding::valid};
  for (const auto kind : {ops::PoolKind::average, ops::PoolKind::max}) {
    pool(d, image, kind, {{300, 300}, window});
  }
}

void long_sums(Draft& d) { fully_connected(d, d.input({1, 300'000}), 3, Activation::none); }

void flat_softmax(Draft& d) {
  for (const int length : {511, 512, 513, 5000}) {
    const Quantization steps = Quantization::per_tensor(d.pick({1e-6F, 0.01F}), 0);
    softmax(d, d.input(d.values({d.dtype(), {2, length}, steps})));
  }
}

void long_arg_max(Draft& d) {
  const TensorId x = d.input({2, d.integer(4100, 9000), d.pick({1, 3})});
  d.add("arg max", ops::ArgMax{d.one_in(2)}, {x, d.integers({1})},
        {{d.pick({DType::int32, DType::int64})}});
}

/// Of every magnitude, with both ends of the type's range, and never 0.
template <typename T>
Tensor wide_integers(Draft& d) {
  using Limits = std::numeric_limits<T>;
  return Tensor::generate<T>(Shape{2001}, [&](const Index& /*at*/) {
    if (d.one_in(5))
      return d.pick<T>({Limits::min(), Limits::max(), -1, 1, (1 << 24) + 1, (1 << 24) + 3});
    const auto size = static_cast<T>(std::ldexp(d.real(1, 1.99), d.integer(0, Limits::digits - 1)));
    return static_cast<T>((d.one_in(2) ? size : -size) ^ (size > 3 ? d.integer(0, 1) : 0));
  });
}

void integer_arithmetic(Draft& d) {
  using enum ops::BinaryKind;
  for (const auto values : {wide_integers<int32_t>, wide_integers<int64_t>}) {
    const TensorId a = d.input(values(d));
    const TensorId b = d.input(values(d));
    for (const auto kind :
         {add, sub, mul, div, floor_div, floor_mod, truncated_mod, maximum, minimum}) {
      d.add_alike("arithmetic", ops::Binary{kind}, {a, b});
    }
    const TensorId less =
        d.add("less", ops::Compare{ops::Relation::less}, {a, b}, {{DType::boolean}})[0];
    d.add("select", ops::Select{}, {less, b, a}, {d.info(a)});
    d.add_alike("reverse", ops::Reverse{}, {a, d.integers({0})});
  }
}

void casts(Draft& d) {
  using enum DType;
  const TensorId floats = d.input(wide_range(d, 70));
  const TensorId longs = d.input(wide_integers<int64_t>(d));
  for (const DType to : {boolean, uint8, int16, int32, int64}) {
    d.add("cast", ops::Convert{}, {floats}, {{to}});
    d.add("cast", ops::Convert{}, {longs}, {{to}});
  }
}

void casts_to_floats(Draft& d) {
  d.add("cast", ops::Convert{}, {d.input(wide_integers<int64_t>(d))}, {{DType::float32}});
}

void quantized_ties(Draft& d) {
  const auto scale = static_cast<float>(d.real(0.01, 3));
  const auto near_tie = [&](const Index& at) {
    const float tie = (static_cast<float>(at[0] - 150) + 0.5F) * scale;
    return at[1] == 1 ? tie : std::nextafter(tie, at[1] == 0 ? -1e9F : 1e9F);
  };
  const TensorInfo to{d.dtype(), {}, Quantization::per_tensor(scale, d.integer(0, 20))};
  for (const Tensor& values :
       {Tensor::generate<float>(Shape{300, 3}, near_tie), wide_range(d, 120)}) {
    d.add("quantize", ops::Convert{ops::ConvertKind::quantize, d.one_in(2)}, {d.input(values)},
          {to});
  }
}

}  // namespace

std::vector<Recipe> gpu_recipes() {
  using enum Numbers;
  return {
      {"every_function", {real}, every_function},
      {"roots_of_subnormals", {real}, roots_of_subnormals},
      {"every_pair", {real}, every_pair},
      {"tall_tiles", {whole, int8}, tall_tiles},
      {"split_sums", {whole, non_finite, uint8}, split_sums},
      {"conv_per_channel", {whole, int8}, conv_per_channel},
      {"strided_transpose_conv", {whole, non_finite, int8}, strided_transpose_conv},
      {"conv_rounding_in_float", {int8, uint8}, conv_rounding_in_float},
      {"extreme_sums", {int8}, extreme_sums},
      {"long_reduction", {whole, non_finite, int8}, long_reduction},
      {"attention_and_projection", {real}, attention},
      {"long_log_softmax", {real}, log_softmax},
      {"rearrangements", {real, int8}, rearrangements},
      {"wide_pool", {whole, int8}, wide_pool},
      {"long_sums", {whole, uint8}, long_sums},
      {"flat_softmax", {int8, uint8}, flat_softmax},
      {"long_arg_max", {whole, non_finite, int8}, long_arg_max},
      {"integer_arithmetic", {real}, integer_arithmetic},
      {"casts", {real}, casts},
      {"casts_to_floats", {real}, casts_to_floats},
      {"quantized_ties", {int8, uint8}, quantized_ties},
  };
}

}  // namespace ferrule::testing
