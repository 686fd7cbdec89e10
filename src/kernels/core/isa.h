#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ferrule::kernels {

enum class Isa : uint8_t {
  scalar,
  sse4,
  avx2,
  avx2_vnni,
  avx512,
  avx512_vnni,
  neon,
  neon_dot,
  neon_i8mm,
  wasm
};
inline constexpr size_t kIsaCount = 10;

/// Whether this build has kernels for `isa`.
constexpr bool is_built(Isa isa) noexcept {
#ifdef FERRULE_HAS_SSE4
  if (isa == Isa::sse4) return true;
#endif
#ifdef FERRULE_HAS_AVX2
  if (isa == Isa::avx2) return true;
#endif
#ifdef FERRULE_HAS_AVX2_VNNI
  if (isa == Isa::avx2_vnni) return true;
#endif
#ifdef FERRULE_HAS_AVX512
  if (isa == Isa::avx512) return true;
#endif
#ifdef FERRULE_HAS_AVX512_VNNI
  if (isa == Isa::avx512_vnni) return true;
#endif
#ifdef FERRULE_HAS_NEON
  if (isa == Isa::neon) return true;
#endif
#ifdef FERRULE_HAS_NEON_DOT
  if (isa == Isa::neon_dot || isa == Isa::neon_i8mm) return true;
#endif
#ifdef FERRULE_HAS_WASM
  if (isa == Isa::wasm) return true;
#endif
#ifdef FERRULE_HAS_SCALAR
  if (isa == Isa::scalar) return true;
#endif
  return false;
}

/// The 32-bit lanes in a vector.
constexpr size_t lanes_of(Isa isa) noexcept {
  if (isa == Isa::avx512 || isa == Isa::avx512_vnni) return 16;
  if (isa == Isa::avx2 || isa == Isa::avx2_vnni) return 8;
  return isa == Isa::scalar ? 1 : 4;
}

/// Whether an instruction can name its own rounding mode.
constexpr bool has_directed_rounding(Isa isa) noexcept {
  return isa == Isa::avx512 || isa == Isa::avx512_vnni;
}

std::string_view to_string(Isa isa) noexcept;

/// The instruction sets that both this build and this processor have, from the plainest to the
/// best. Throws `unsupported` if there is none.
const std::vector<Isa>& supported_isas();

/// The instruction set called `name`, or the best when that is empty. Throws `invalid_argument` at
/// an unknown name, and `unsupported` at one that this processor lacks.
Isa choose_isa(std::string_view name);

}  // namespace ferrule::kernels
