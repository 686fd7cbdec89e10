// Fourier transforms, windows and mel filters.
#include <array>
#include <numbers>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/layers.h"
#include "ops/sequence/dft.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Term scalar_input(Source& node, size_t i) {
  const Term given = node.optional_input(i);
  return given ? reshape(given, {}) : given;
}

Term transform(const ops::Dft& op, Term x, Term length, Term axis) {
  const Term wide = widen(x);
  return cast(
      x.builder().add(op, {wide, length, axis}, PartialInfo::of_rank(wide.dtype(), x.rank())),
      x.dtype());
}

Terms dft(Source& node) {
  ops::Dft op{.inverse = node.flag("inverse"), .one_sided = node.flag("onesided")};
  const Term axis = node.optional_input(2);
  if (!axis) {
    op.axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  } else if (const auto known = axis.integers(); known && known->size() == 1) {
    op.axis = known->front();
  }
  return transform(op, node.input(0), node.optional_input(1), op.axis ? Term() : axis);
}

Terms stft(Source& node) {
  Term signal = node.input(0);
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});
  const Term step = cast(reshape(node.input(1), {}), DType::int64);
  const Term window = node.optional_input(2);
  const Term given = scalar_input(node, 3);
  const Term length = given    ? cast(given, DType::int64)
                      : window ? dimension(window, 0)
                               : dimension(signal, 1);
  const Term starts = iota(floor_div(dimension(signal, 1) - length, step) + 1) * step;
  Term frames = gather(widen(signal), unsqueeze(starts, {1}) + iota(length), 1);
  if (window) frames = frames * unsqueeze(widen(window), {1});
  return cast(transform({.axis = 2, .one_sided = node.flag("onesided", true)}, frames, {}, {}),
              signal.dtype());
}

/// a - b cos(t) + c cos(2t), for t from 0 to 2 pi.
Term cosine_window(Source& node, double a, double b, double c) {
  const Term size = reshape(node.input(0), {});
  const Term period = cast(size, DType::float32) - (node.flag("periodic", true) ? 0 : 1);
  const Term angles = cast(iota(size), DType::float32) * (2 * std::numbers::pi / period);
  Term values = a - b * unary(ops::UnaryKind::cos, angles);
  if (c != 0) values = values + c * unary(ops::UnaryKind::cos, 2 * angles);
  return cast(values, node.dtype("output_datatype", DType::float32));
}

Terms hann(Source& node) { return cosine_window(node, 0.5, 0.5, 0); }
Terms hamming(Source& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}
Terms blackman(Source& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

/// Triangles between bins that are evenly spaced in the logarithm of 1 + hertz / 700.
Terms mel_weights(Source& node) {
  const auto real = [&](size_t i) { return cast(reshape(node.input(i), {}), DType::float64); };
  const auto warped = [](Term hertz) { return unary(ops::UnaryKind::log1p, hertz / 700); };
  const auto ramp = [](Term count) { return cast(iota(count), DType::float64); };
  const Term low = warped(real(3));
  const Term points = real(0) + 2;
  const Term hertz = 700 * (exp(low + ramp(points) * (warped(real(4)) - low) / points) - 1);
  const Term corners = unary(ops::UnaryKind::floor, (real(1) + 1) * hertz / real(2));
  const Term peak = slice(corners, {{0, 1, -1}});
  const Term rise = maximum(peak - slice(corners, {{0, 0, -2}}), 1);
  const Term fall = maximum(slice(corners, {{0, 2}}) - peak, 1);
  const Term distance = unsqueeze(ramp(real(1) / 2 + 1), {1}) - peak;
  return cast(maximum(1 - maximum(-distance / rise, distance / fall), 0),
              node.dtype("output_datatype", DType::float32));
}

constexpr std::array kSignalOperators = {
    LoweringRule{"BlackmanWindow", blackman},     LoweringRule{"DFT", dft},
    LoweringRule{"HammingWindow", hamming},       LoweringRule{"HannWindow", hann},
    LoweringRule{"MelWeightMatrix", mel_weights}, LoweringRule{"STFT", stft},
};

}  // namespace

std::span<const LoweringRule> signal_operators() { return kSignalOperators; }

}  // namespace ferrule::onnx
