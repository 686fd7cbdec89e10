// The parts of transformers, recurrent networks and sound models.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "conformance/layers.h"
#include "conformance/recipes.h"
#include "ops/linear/matmul.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/softmax.h"
#include "ops/sequence/real_fft_2d.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/recurrent_scan.h"

namespace ferrule::conformance {
namespace {

using enum ops::BinaryKind;
using ops::ReduceKind;
using ops::UnaryKind;

TensorId rows(Draft& d) {
  const int length = d.one_in(5) ? d.integer(100, 300) : d.integer(1, 9);
  // Now and then as many rows as columns, which a broadcast could mix up.
  const int width = d.one_in(4) ? length + 1 : d.channels() + 1;
  return d.input({d.integer(1, 2), d.one_in(2) ? width : length, width});
}

TensorId last_axis(Draft& d, TensorId x, ReduceKind kind) {
  if (d.one_in(2)) return reduce(d, x, kind, {-1}, true);
  const TensorId result = reduce(d, x, kind, {2}, false);
  return reshape(d, result, {d.shape(x)[0], d.shape(x)[1], 1});
}

void layer_norm(Draft& d) {
  const TensorId x = rows(d);
  const auto per_column = [&] { return d.constant(d.values(Shape{d.shape(x).back()})); };
  const TensorId mean = last_axis(d, x, ReduceKind::mean);
  const bool centres = d.one_in(2);
  const TensorId centred = centres ? binary(d, x, mean, sub) : TensorId::none;
  const TensorId squares =
      centres ? unary(d, centred, UnaryKind::square) : binary(d, x, mean, squared_difference);
  const TensorId variance =
      binary(d, last_axis(d, squares, ReduceKind::mean), number(d, 0.01), add);
  if (centres) {
    const TensorId normal = binary(d, centred, unary(d, variance, UnaryKind::sqrt), div);
    binary(d, binary(d, normal, per_column(), mul), per_column(), add);
    return;
  }
  const TensorId scale = binary(d, unary(d, variance, UnaryKind::rsqrt), per_column(), mul);
  const TensorId shift = binary(d, per_column(), binary(d, mean, scale, mul), sub);
  binary(d, binary(d, x, scale, mul), shift, add);
}

void rms_norm(Draft& d) {
  const TensorId x = rows(d);
  const TensorId total = last_axis(d, binary(d, x, x, mul), ReduceKind::sum);
  binary(d, x, unary(d, binary(d, total, number(d, 0.5), add), UnaryKind::rsqrt), mul);
}

/// A statistic of each row that comes back as one of each column.
void row_statistic(Draft& d) {
  const int side = d.integer(2, 20);
  const TensorId x = d.input({side, side});
  const auto kind = d.pick({ReduceKind::max, ReduceKind::min, ReduceKind::sum});
  binary(d, x, reduce(d, x, kind, {1}, d.one_in(2)), sub);
}

TensorId product(Draft& d, TensorId a, TensorId b, bool transpose_right) {
  return d.add_calibrated(fmt::format("matmul {}", transpose_right),
                          ops::BatchMatMul{false, transpose_right}, {a, b});
}

void attention(Draft& d) {
  const int batch = d.integer(1, 2);
  const int heads = d.integer(1, 3);
  const int queries = d.pick({1, 5, 13, 61});
  const int keys = d.integer(1, 70);
  const int depth = d.integer(1, 20);
  const auto split_heads = [&](int length, int width, const Index& order) {
    return transpose(d, d.input({batch, length, d.one_in(8) ? 1 : heads, width}), order);
  };
  const TensorId q = transpose(d, d.input({batch, queries, heads, depth}), {0, 2, 1, 3});
  const bool keys_are_rows = d.one_in(2);
  const TensorId k =
      split_heads(keys, depth, keys_are_rows ? Index{0, 2, 1, 3} : Index{0, 2, 3, 1});
  TensorId scores = product(d, q, k, keys_are_rows);
  if (!d.quantized()) scores = binary(d, scores, number(d, 8), div);
  if (!d.quantized() && !d.one_in(3)) {
    const TensorId mask =
        d.input(d.pick({Shape{batch, 1, 1, keys}, Shape{queries, keys}, Shape{heads, queries, 1}}));
    scores = d.one_in(2) ? binary(d, scores, mask, add) : binary(d, mask, scores, sub);
  }
  const TensorId v = split_heads(keys, d.integer(1, 40), {0, 2, 1, 3});
  const TensorId mixed = product(d, softmax(d, scores), v, false);
  if (!d.one_in(3)) transpose(d, mixed, d.pick({Index{0, 2, 1, 3}, Index{0, 1, 3, 2}}));
}

/// For a cache whose end is still unused.
TensorId causal_mask(Draft& d, int64_t queries, int length) {
  Tensor mask(DType::float32, {queries, length});
  const int past = d.integer(0, length - 1);
  for (int64_t at = 0; at < queries * length; ++at) {
    if (at % length > past + at / length) mask.mutable_values<float>()[at] = -INFINITY;
  }
  return d.input(std::move(mask));
}

/// As PyTorch exports a decoder's: shared heads are repeated, and the keys may be scaled.
void attention_with_shared_heads(Draft& d) {
  const int batch = d.integer(1, 2);
  const int groups = d.integer(1, 3);
  const int repeats = d.integer(2, 3);
  const int length = d.integer(1, 200);
  const int depth = d.pick({5, 16, 70});
  const auto repeated = [&] {
    const TensorId own = d.input({batch, groups, 1, length, depth});
    const TensorId wide = d.add_alike("repeat", ops::BroadcastTo{},
                                      {own, d.integers({batch, groups, repeats, length, depth})});
    return d.add_alike("join", ops::Reshape{},
                       {wide, d.integers({batch, int64_t{groups} * repeats, length, depth})});
  };
  const TensorId q = d.input({batch, int64_t{groups} * repeats, d.pick({1, 1, 3, 7, 60}), depth});
  const bool keys_are_rows = d.one_in(2);
  TensorId k = keys_are_rows ? repeated() : transpose(d, repeated(), {0, 1, 3, 2});
  if (d.one_in(2)) k = binary(d, k, number(d, 0.35), mul);
  TensorId scores = product(d, q, k, keys_are_rows);
  if (!d.one_in(3)) scores = binary(d, scores, causal_mask(d, d.shape(q)[2], length), add);
  product(d, softmax(d, scores), repeated(), false);
}

/// Several blocks of rows and of columns, with a function fused after them.
void large_product(Draft& d) {
  const int depth = d.integer(500, 600);
  const TensorId left = d.input({d.integer(49, 60), depth});
  const TensorId result = product(d, left, d.input({depth, d.integer(100, 200)}), false);
  binary(d, result, d.input(d.shape(result)), add);
}

void written_out_gelu(Draft& d) {
  const TensorId x = d.input(d.any_shape(1, 4));
  // A constant that is a little off must not pass for GELU.
  const double half = d.one_in(4) ? 0.499 : 0.5;
  TensorId curve = TensorId::none;
  if (d.one_in(2)) {
    curve = unary(d, binary(d, x, number(d, std::numbers::sqrt2), div), UnaryKind::erf);
  } else {
    const TensorId cube =
        d.one_in(2) ? binary(d, x, number(d, 3), pow) : binary(d, binary(d, x, x, mul), x, mul);
    const TensorId inner = binary(d, x, binary(d, cube, number(d, 0.044715), mul), add);
    curve = unary(d, binary(d, number(d, 0.7978845608), inner, mul), UnaryKind::tanh);
  }
  const TensorId gate = binary(d, curve, number(d, 1), add);
  if (d.one_in(2)) {
    binary(d, binary(d, x, gate, mul), number(d, half), mul);
  } else {
    binary(d, binary(d, x, number(d, half), mul), gate, mul);
  }
}

void written_out_hard_swish(Draft& d) {
  const TensorId x = d.input(d.any_shape(1, 4));
  if (d.one_in(2)) {
    const TensorId gate = binary(d, x, number(d, 3), add, Activation::relu6);
    binary(d, binary(d, x, gate, mul), number(d, d.pick({6, 6, 5})), div);
    return;
  }
  const TensorId sloped = binary(d, x, number(d, d.pick({1.0 / 6, 1.0 / 6, 0.2})), mul);
  const TensorId line = binary(d, sloped, number(d, 0.5), add);
  binary(d, binary(d, binary(d, line, number(d, 0), maximum), number(d, 1), minimum), x, mul);
}

void lstm(Draft& d, bool is_hybrid) {
  using ops::GatePart;
  using ops::RecurrentLayer;
  using enum ops::Directions;
  const RecurrentLayer layer{
      .layout = d.pick({ops::SequenceLayout::time_major, ops::SequenceLayout::batch_major}),
      .directions = d.pick({forward, both_separate, both_merged}),
      .input_range = d.pick({ops::InputRange::symmetric, ops::InputRange::asymmetric}),
      .cell_clip = d.pick({0.0F, 0.7F})};
  // The bound grows with each step, and would soon allow anything.
  const bool is_wide = d.one_in(6);  // Enough for workers to share a product.
  const int steps = is_hybrid || is_wide ? d.integer(1, 2) : d.integer(1, 9);
  const int batch = d.pick({1, 1, 2, 6, 7});
  const int width = d.integer(1, 21);
  const int cells = is_wide ? d.integer(150, 170) : d.integer(1, 21);
  const bool is_time_major = layer.layout == ops::SequenceLayout::time_major;
  const TensorId x =
      d.input(is_time_major ? Shape{steps, batch, width} : Shape{batch, steps, width});
  const auto matrix = [&](int columns) {
    if (!is_hybrid) return d.weights({cells, columns}, 0);
    const auto scale = Quantization::per_tensor(static_cast<float>(d.real(0.0005, 0.002)), 0);
    return d.constant(d.values({DType::int8, {cells, columns}, scale}));
  };
  std::vector<TensorId> inputs(layer.direction_count() * RecurrentLayer::kSlots, TensorId::none);
  for (size_t first = 0; first < inputs.size(); first += RecurrentLayer::kSlots) {
    const std::span own = std::span(inputs).subspan(first);
    own[RecurrentLayer::kInput] = x;
    own[RecurrentLayer::kHiddenState] = d.input({batch, cells});
    own[RecurrentLayer::kCellState] = d.input({batch, cells});
    for (const ops::Gate gate : ops::kGates) {
      own[RecurrentLayer::slot(gate, GatePart::input_weights)] = matrix(width);
      own[RecurrentLayer::slot(gate, GatePart::recurrent_weights)] = matrix(cells);
      own[RecurrentLayer::slot(gate, GatePart::bias)] = d.constant(d.values(Shape{cells}));
    }
  }
  d.add("lstm", layer, inputs,
        std::vector<TensorInfo>(layer.result_count() + 2 * layer.direction_count()));
}

void recurrence(Draft& d, ops::ScanCellKind kind) {
  using ops::RecurrentScan;
  using enum ops::GateFunctionKind;
  const bool is_lstm = kind == ops::ScanCellKind::lstm;
  RecurrentScan rule{.kind = kind,
                     .reverses = d.one_in(2),
                     .clip = d.pick({0.0F, 0.0F, 0.7F}),
                     .couples_gates = is_lstm && d.one_in(3)};
  if (d.one_in(3)) rule.functions[d.integer(0, 2)] = {d.pick({logistic, tanh, relu})};
  // Workers share the products of a wide cell, whose bound grows too fast for many steps.
  const bool is_wide = d.one_in(4);
  const int steps = d.integer(1, is_wide ? 2 : 5);
  const int batch = d.pick({1, 1, 2, 6, 7});
  const int cells = is_wide ? d.integer(200, 230) : d.integer(1, 21);
  const int64_t sums = gate_count(kind) * cells;
  std::vector<TensorId> inputs(RecurrentScan::kResetBias + 1, TensorId::none);
  inputs[RecurrentScan::kSums] = d.input({steps, batch, sums});
  inputs[RecurrentScan::kWeights] = d.weights({sums, cells}, 0);
  inputs[RecurrentScan::kHiddenState] = d.input({batch, cells});
  if (is_lstm) inputs[RecurrentScan::kCellState] = d.input({batch, cells});
  if (is_lstm && d.one_in(2)) inputs[RecurrentScan::kPeepholes] = d.input({3 * cells});
  if (kind == ops::ScanCellKind::gru && d.one_in(2)) {
    inputs[RecurrentScan::kResetBias] = d.input({cells});
  }
  if (d.one_in(2)) {
    Index lengths;
    while (lengths.rank() < batch) lengths.push_back(d.integer(0, steps));
    inputs[RecurrentScan::kLengths] = d.integers(lengths, d.pick({DType::int32, DType::int64}));
  }
  d.add("recurrence", rule, inputs, std::vector<TensorInfo>(is_lstm ? 3 : 2));
}

void fourier(Draft& d) {
  const Index lengths{1 << d.integer(0, 4), 1 << d.integer(0, 7)};
  const auto dimension = [&](int axis) {
    return d.one_in(2) ? lengths[axis] : d.integer(1, static_cast<int>(lengths[axis]) + 3);
  };
  const TensorId x = d.input({d.integer(1, 19), dimension(0), dimension(1)});
  const TensorId spectrum =
      d.add("fft", ops::RealFft2d{}, {x, d.integers(lengths)}, {{DType::complex64}})[0];
  for (const auto part : {ops::ComplexPartKind::real, ops::ComplexPartKind::imaginary}) {
    d.add("part", ops::ComplexPart{part}, {spectrum}, {{}});
  }
}

}  // namespace

std::vector<Recipe> sequence_recipes() {
  using enum Numbers;
  return {
      {"layer_norm", {real, non_finite}, layer_norm},
      {"rms_norm", {real}, rms_norm},
      {"row_statistic", {real, non_finite}, row_statistic},
      {"attention", {real, int8}, attention},
      {"attention_with_shared_heads", {real}, attention_with_shared_heads},
      {"large_product", {whole, int8}, large_product},
      {"written_out_gelu", {real, non_finite}, written_out_gelu},
      {"written_out_hard_swish", {real, non_finite}, written_out_hard_swish},
      {"log_softmax",
       {real, non_finite},
       [](Draft& d) {
         d.add_alike("log softmax", ops::LogSoftmax{}, {d.input(d.any_shape(1, 4))});
       }},
      {"lstm", {real}, [](Draft& d) { lstm(d, false); }},
      {"hybrid_lstm", {real}, [](Draft& d) { lstm(d, true); }},
      {"simple_recurrence", {real}, [](Draft& d) { recurrence(d, ops::ScanCellKind::simple); }},
      {"gru", {real}, [](Draft& d) { recurrence(d, ops::ScanCellKind::gru); }},
      {"general_lstm", {real}, [](Draft& d) { recurrence(d, ops::ScanCellKind::lstm); }},
      {"fourier", {real}, fourier},
  };
}

}  // namespace ferrule::conformance
