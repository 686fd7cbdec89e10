// The float functions over the whole range of floats, against the C library in float64.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/aligned_buffer.h"
#include "kernels/core/dispatch.h"
#include "kernels/elementwise/unary.h"
#include "ops/core/error_bound.h"

namespace ferrule {
namespace {

struct Function {
  const char* name;
  double (*exact)(double);
  /// Whether the function is x times a factor in [0, 1], so that its error bound is relative to x.
  bool is_gated = false;
};

double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

const Function kFunctions[] = {
    {"cos", [](double x) { return std::cos(x); }},
    {"elu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
    {"erf", [](double x) { return std::erf(x); }},
    {"exp", [](double x) { return std::exp(x); }},
    {"log", [](double x) { return std::log(x); }},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"sin", [](double x) { return std::sin(x); }},
    {"tanh", [](double x) { return std::tanh(x); }},
    {"gelu", [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, true},
    {"gelu_tanh", gelu_tanh, true},
};

/// Every 16,411th pattern of bits, and the edges that a stride would miss.
std::vector<float> arguments() {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> values = {0, -0.0F, 1, kInfinity, -kInfinity, 88.7228F, 88.7229F, -87.3365F};
  for (uint64_t bits = 1; bits >> 32 == 0; bits += 16411) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return values;
}

TEST(FloatFunctions, AreWithinTheirErrorBoundOverAllFloats) {
  const std::vector<float> x = arguments();
  AlignedBuffer input(x.size() * sizeof(float));
  AlignedBuffer output(x.size() * sizeof(float));
  std::ranges::copy(x, input.as<float>());
  for (const kernels::Isa isa : kernels::supported_isas()) {
    for (const Function& function : kFunctions) {
      const auto* kernel = kernels::get<kernels::UnaryKernels>(isa).find(function.name);
      ASSERT_NE(kernel, nullptr) << function.name;
      kernel->function(input.data(), output.data(), x.size(), {});
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = function.exact(x[i]);
        const float actual = output.as<float>()[i];
        const double allowed = ops::kPolynomialError * std::abs(function.is_gated ? x[i] : exact);
        const bool is_right =
            std::isfinite(static_cast<float>(exact))
                ? std::abs(actual - exact) <= allowed + ops::kUnderflowError
                : actual == static_cast<float>(exact) || (std::isnan(actual) && std::isnan(exact));
        if (is_right) continue;
        FAIL() << function.name << '(' << x[i] << ") is " << actual << " on "
               << kernels::to_string(isa) << ", not " << exact;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule
