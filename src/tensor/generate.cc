#include "tensor/generate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "base/fail.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

using Kind = Generator::Kind;

struct Syntax {
  Kind kind;
  std::string_view word;
  std::string_view usage;
};

constexpr std::array<Syntax, 5> kSyntax = {{
    {Kind::random, "random", "random or random:SEED, with a whole number from 0"},
    {Kind::uniform, "uniform", "uniform:LO:HI, with finite numbers and LO below HI"},
    {Kind::normal, "normal", "normal:MEAN:SD, with finite numbers and SD at least 0"},
    {Kind::ramp, "ramp", "ramp:LO:HI, with finite numbers"},
    {Kind::zeros, "zeros", "zeros, with no parameter"},
}};

std::optional<Generator> with_parameters(Kind kind, std::span<const std::string_view> texts) {
  if (kind == Kind::random && texts.size() == 1) {
    const auto seed = parse_number<uint64_t>(texts[0]);
    if (!seed) return std::nullopt;
    return Generator{.kind = kind, .seed = seed};
  }
  if (kind == Kind::random || kind == Kind::zeros) {
    if (!texts.empty()) return std::nullopt;
    return Generator{kind};
  }
  if (texts.size() != 2) return std::nullopt;
  const auto first = parse_number<double>(texts[0]);
  const auto second = parse_number<double>(texts[1]);
  if (!first || !second || !std::isfinite(*second - *first)) return std::nullopt;
  if (kind == Kind::uniform && *first >= *second) return std::nullopt;
  if (kind == Kind::normal && *second < 0) return std::nullopt;
  return Generator{kind, *first, *second};
}

uint64_t scramble(uint64_t value) noexcept {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

/// ln x = 2 atanh((x - 1) / (x + 1)), from operations that IEEE 754 defines to the last bit.
double portable_log(double x) noexcept {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  const double z = (fraction - 1) / (fraction + 1);  // At most 1/3 in size: 17 terms are enough.
  double series = 0;
  for (int power = 33; power >= 1; power -= 2) series = series * z * z + 1.0 / power;
  return 2 * z * series + exponent * std::numbers::ln2;
}

/// The value of `dtype` next to `limit` on the side of `inside`. Random values are clamped to it,
/// because rounding could otherwise give the excluded end of a range.
double last_before(double limit, double inside, DType dtype) {
  if (inside == limit) return limit;
  if (inside > limit) return -last_before(-limit, -inside, dtype);
  if (dtype == DType::float32) {
    const auto rounded = static_cast<float>(limit);
    return rounded < limit ? rounded
                           : std::nextafter(rounded, -std::numeric_limits<float>::infinity());
  }
  if (dtype == DType::float16) {
    Float16 rounded(limit);
    if (static_cast<double>(rounded) >= limit) {
      if (rounded.bits == 0) rounded.bits = 0x8000;
      rounded.bits += rounded.bits >= 0x8000 ? 1 : -1;  // Sign and magnitude.
    }
    return static_cast<double>(rounded);
  }
  return std::nextafter(limit, inside);
}

void fill_range(std::span<double> values, const Generator& generator, DType dtype, Random& random) {
  const double width = generator.second - generator.first;
  const double last = last_before(generator.second, generator.first, dtype);
  const auto count = static_cast<double>(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    // Multiplying first keeps a ramp of whole numbers exact.
    const double offset = generator.kind == Kind::ramp ? width * static_cast<double>(i) / count
                                                       : width * random.uniform();
    const double value = generator.first + offset;
    values[i] = width < 0 ? std::max(value, last) : std::min(value, last);
  }
}

Tensor random_bytes(const TensorInfo& info, Random& random) {
  Tensor tensor(info);
  for (std::byte& byte : tensor.mutable_bytes()) byte = static_cast<std::byte>(random.bits() >> 56);
  return tensor;
}

}  // namespace

Random::Random(uint64_t seed, uint64_t stream) noexcept : state_(seed ^ scramble(stream)) {}

uint64_t Random::bits() noexcept { return scramble(state_ += 0x9E3779B97F4A7C15); }

double Random::uniform() noexcept { return static_cast<double>(bits() >> 11) * 0x1p-53; }

// Marsaglia's polar method, which needs no sine.
double Random::normal() noexcept {
  while (true) {
    const double x = 2 * uniform() - 1;
    const double y = 2 * uniform() - 1;
    const double square = x * x + y * y;
    if (square > 0 && square < 1) return x * std::sqrt(-2 * portable_log(square) / square);
  }
}

std::optional<Generator> parse_generator(std::string_view text) {
  const std::vector<std::string_view> pieces = split(text, ':');
  const auto syntax = std::ranges::find(kSyntax, pieces[0], &Syntax::word);
  if (syntax == kSyntax.end()) return std::nullopt;
  const auto generator = with_parameters(syntax->kind, std::span(pieces).subspan(1));
  if (!generator) {
    fail(ErrorCode::invalid_argument, "cannot generate {}: write {}", quote(text), syntax->usage);
  }
  return generator;
}

Tensor generate(const TensorInfo& info, const Generator& generator, uint64_t seed,
                uint64_t stream) {
  Random random(generator.seed.value_or(seed), stream);
  if (generator.kind == Kind::random && info.is_quantized()) return random_bytes(info, random);

  const bool whole = !is_float(info.dtype) && !info.is_quantized();
  Tensor real(DType::float64, info.shape);
  const std::span<double> values = real.mutable_values<double>();
  if (generator.kind == Kind::normal) {
    for (double& value : values) value = generator.first + generator.second * random.normal();
  } else if (generator.kind == Kind::random) {
    fill_range(values, {Kind::uniform, 0, whole ? 2.0 : 1.0}, info.dtype, random);
  } else if (generator.kind != Kind::zeros) {
    fill_range(values, generator, info.dtype, random);
  }
  if (whole) {
    for (double& value : values) {
      value = generator.kind == Kind::normal ? std::round(value) : std::floor(value);
    }
  }
  return quantize(real, info.dtype, info.quantization);
}

}  // namespace ferrule
