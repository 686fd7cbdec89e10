#pragma once

#include <cstdint>
#include <string_view>

namespace ferrule::ops {

/// What a recurrent layer applies to its sums. Each is monotonic.
enum class Nonlinearity : uint8_t { none, relu, relu6, relu_n1_to_1, tanh, logistic };
std::string_view enumerator_name(Nonlinearity value) noexcept;

double apply(Nonlinearity function, double x) noexcept;

// The 16-bit functions of an integer LSTM, whose results are in Q0.15. As in fixed_point.h, the
// order of the roundings is part of their contract.

/// For x in Q3.12.
int16_t fixed_logistic(int16_t x) noexcept;
/// For x with 0 to 6 integer bits.
int16_t fixed_tanh(int16_t x, int integer_bits) noexcept;

}  // namespace ferrule::ops
