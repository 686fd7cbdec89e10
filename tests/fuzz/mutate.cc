// Most of libFuzzer's own mutations move bytes, which breaks every offset of a FlatBuffer and every
// length of a protocol buffer or a header. These change numbers where they lie, so that the file
// still parses and means something else.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include "tensor/generate.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ferrule::fuzzing {
namespace {

using Floats = std::numeric_limits<float>;

/// The last few are floats.
constexpr auto kEdges = std::to_array<uint32_t>({0,
                                                 ~0U,
                                                 ~1U,
                                                 127,
                                                 128,
                                                 255,
                                                 256,
                                                 32767,
                                                 46341,
                                                 65536,
                                                 1U << 20,
                                                 1U << 30,
                                                 INT32_MAX,
                                                 INT32_MAX - 1,
                                                 1U << 31,
                                                 std::bit_cast<uint32_t>(Floats::infinity()),
                                                 std::bit_cast<uint32_t>(Floats::max()),
                                                 std::bit_cast<uint32_t>(Floats::min()),
                                                 std::bit_cast<uint32_t>(1.0F),
                                                 std::bit_cast<uint32_t>(-1.0F)});

class Mutator {
 public:
  Mutator(std::span<uint8_t> file, unsigned seed) : file_(file), random_(seed) {}

  size_t below(size_t bound) { return random_.bits() % bound; }

  void change_a_number() {
    const size_t kind = below(8);
    if (kind < 3) return change_a_byte();
    if (kind == 3) return write(any_word(), kEdges[below(kEdges.size())]);
    const size_t place = small_word();
    const uint32_t old = read(place);
    const uint32_t changed = kind == 4 ? kEdges[below(kEdges.size())] : near(old);
    write(place, changed);
    // A dimension recurs in tensors that must agree. A multiple of 4 may as well be an offset.
    if (old % 4 == 0 || below(2) == 0) return;
    for (size_t other = 0; other + 4 <= file_.size(); other += 4) {
      if (read(other) == old && below(8) != 0) write(other, changed);
    }
  }

 private:
  /// An enum, a flag, a variable-length integer, or the exponent of a float.
  void change_a_byte() {
    uint8_t& byte = file_[below(file_.size())];
    byte = static_cast<uint8_t>(below(4) == 0 ? below(256) : near(byte));
  }

  uint32_t near(uint32_t value) {
    const auto step = static_cast<uint32_t>(below(20));
    return below(2) == 0 ? step : value + step / 4 - 2;
  }

  size_t any_word() { return 4 * below(file_.size() / 4); }

  /// Likely a dimension, an index, a count or an attribute, and not a weight.
  size_t small_word() {
    size_t place = any_word();
    for (int tries = 0; tries < 16 && read(place) + 8 > 80; ++tries) place = any_word();
    return place;
  }

  uint32_t read(size_t place) const {
    uint32_t word = 0;
    std::memcpy(&word, &file_[place], sizeof word);
    return word;
  }
  void write(size_t place, uint32_t word) { std::memcpy(&file_[place], &word, sizeof word); }

  std::span<uint8_t> file_;
  Random random_;
};

}  // namespace
}  // namespace ferrule::fuzzing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  ferrule::fuzzing::Mutator mutator({data, size}, seed);
  // The longer a file is, the more of it a shift breaks.
  const size_t odds_of_a_shift = std::clamp<size_t>(size / 32, 1, 8);
  if (size > max_size || mutator.below(odds_of_a_shift) == 0) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  mutator.change_a_number();
  return size;
}
