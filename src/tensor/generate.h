// Generated inputs. They have the same bits on every platform: the standard library's
// distributions and logarithms differ between implementations, so none is used.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ferrule/tensor.h"

namespace ferrule {

/// The SplitMix64 sequence of Steele, Lea and Flood. Streams of one seed are unrelated.
class Random {
 public:
  explicit Random(uint64_t seed, uint64_t stream = 0) noexcept;

  uint64_t bits() noexcept;
  /// In [0, 1).
  double uniform() noexcept;
  /// With mean 0 and standard deviation 1.
  double normal() noexcept;

 private:
  uint64_t state_;
};

/// How to fill a tensor. For a quantized one the parameters are real values, which are then
/// quantized. Other integers are rounded down from a range, and to nearest from `normal`.
struct Generator {
  enum class Kind : uint8_t {
    random,   ///< Floats in [0, 1), any value of a quantized type, 0 or 1 for other integers.
    uniform,  ///< In [first, second).
    normal,   ///< With mean `first` and standard deviation `second`.
    ramp,     ///< Even steps in row-major order, from `first` to one step short of `second`.
    zeros,
  };
  Kind kind = Kind::random;
  double first = 0;
  double second = 0;
  /// Takes the place of the seed given to generate().
  std::optional<uint64_t> seed;
};

/// Reads `random[:SEED]`, `uniform:LO:HI`, `normal:MEAN:SD`, `ramp:LO:HI` or `zeros`. Gives nothing
/// when the text up to the first colon is none of these words, and throws at bad parameters.
std::optional<Generator> parse_generator(std::string_view text);

/// Give each input of a model its position as `stream`, so that two of one shape differ.
Tensor generate(const TensorInfo& info, const Generator& generator = {}, uint64_t seed = 0,
                uint64_t stream = 0);

}  // namespace ferrule
