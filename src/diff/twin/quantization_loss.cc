#include "diff/twin/quantization_loss.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "tensor/convert.h"

namespace ferrule::verify {
namespace {

/// The share of `expected` that lies more than a step outside what `actual` can hold. Values at the
/// ends of the range do not count, since half of a ReLU's results are correctly at the lower end.
double saturated_share(const std::vector<double>& expected, const Tensor& actual) {
  const double span = std::ldexp(1.0, 8 * static_cast<int>(dtype_size(actual.dtype())));
  const bool is_signed =
      visit_dtype(actual.dtype(), []<typename T>(T /*element*/) { return std::is_signed_v<T>; });
  const double lowest = is_signed ? -span / 2 : 0;
  const Quantization& quantization = actual.quantization();
  const auto clipped = std::ranges::count_if(expected, [&](double real) {
    const double level = real / quantization.scale() + quantization.zero_point();
    return level < lowest - 1 || level > lowest + span;
  });
  return static_cast<double>(clipped) / static_cast<double>(std::max<size_t>(expected.size(), 1));
}

}  // namespace

Tensor recast(const Tensor& tensor, const TensorInfo& info) {
  if (tensor.dtype() == info.dtype && tensor.quantization() == info.quantization) return tensor;
  if (info.is_quantized()) return quantize(dequantize(tensor), info.dtype, info.quantization);
  return convert(tensor.info().is_quantized() ? dequantize(tensor) : tensor, info.dtype);
}

QuantizationLoss measure_loss(const Tensor& expected, const Parts& parts, const Tensor& actual) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (expected.shape() != actual.shape()) return {.snr_db = -kInfinity};
  const std::vector<double> wanted = real_values(expected);
  const std::vector<double> got = real_values(actual);
  std::vector<double> signal(parts.count());
  std::vector<double> noise(parts.count());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    signal[parts.of(i)] += wanted[i] * wanted[i];
    noise[parts.of(i)] += std::isnan(got[i]) ? kInfinity : std::pow(got[i] - wanted[i], 2);
  }
  QuantizationLoss loss{.snr_db = kInfinity};
  for (size_t part = 0; part < parts.count(); ++part) {
    if (noise[part] == 0) continue;
    loss.snr_db = std::min(loss.snr_db, 10 * std::log10(signal[part] / noise[part]));
  }
  if (actual.info().is_quantized()) {
    loss.saturated = saturated_share(wanted, actual);
    loss.levels = static_cast<int>(std::unordered_set(got.begin(), got.end()).size());
  }
  return loss;
}

}  // namespace ferrule::verify
