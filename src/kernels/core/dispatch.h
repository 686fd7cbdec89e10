// Finds the kernels that were compiled for an instruction set.
//
// A kernel's header declares a struct of function pointers, such as PoolKernels. Its source is
// compiled once for each instruction set, each time into a namespace of that name, and fills the
// struct by defining
//
//   template <>
//   PoolKernels exported() { return {...}; }
//
// The linker joins the two, so no file lists all the kernels.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/core/isa.h"

namespace ferrule::kernels {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_DECLARE_ISA(isa) \
  namespace isa {                \
  template <typename Kernels>    \
  Kernels exported();            \
  }
// NOLINTEND(bugprone-macro-parentheses)
FERRULE_DECLARE_ISA(scalar)
FERRULE_DECLARE_ISA(sse4)
FERRULE_DECLARE_ISA(avx2)
FERRULE_DECLARE_ISA(avx2_vnni)
FERRULE_DECLARE_ISA(avx512)
FERRULE_DECLARE_ISA(avx512_vnni)
FERRULE_DECLARE_ISA(neon)
FERRULE_DECLARE_ISA(neon_dot)
FERRULE_DECLARE_ISA(neon_i8mm)
FERRULE_DECLARE_ISA(wasm)
#undef FERRULE_DECLARE_ISA

/// The dot-product extensions speed up few kernels. Only those that declare kUsesDotProducts are
/// compiled for them, and the others use the instruction set that is extended. The same
/// goes for Arm's matrix products and kUsesMatrixProducts.
template <typename Kernels>
Kernels exported_for(Isa isa) {
  constexpr bool kUsesDotProducts = requires { Kernels::kUsesDotProducts; };
  if constexpr (is_built(Isa::sse4)) {
    if (isa == Isa::sse4) return sse4::exported<Kernels>();
  }
  if constexpr (is_built(Isa::avx2)) {
    if constexpr (kUsesDotProducts && is_built(Isa::avx2_vnni)) {
      if (isa == Isa::avx2_vnni) return avx2_vnni::exported<Kernels>();
    }
    if (isa == Isa::avx2 || isa == Isa::avx2_vnni) return avx2::exported<Kernels>();
  }
  if constexpr (is_built(Isa::avx512)) {
    if constexpr (kUsesDotProducts && is_built(Isa::avx512_vnni)) {
      if (isa == Isa::avx512_vnni) return avx512_vnni::exported<Kernels>();
    }
    if (isa == Isa::avx512 || isa == Isa::avx512_vnni) return avx512::exported<Kernels>();
  }
  if constexpr (is_built(Isa::neon_dot)) {
    if constexpr (requires { Kernels::kUsesMatrixProducts; }) {
      if (isa == Isa::neon_i8mm) return neon_i8mm::exported<Kernels>();
    }
    if (isa == Isa::neon_i8mm) isa = Isa::neon_dot;
    if constexpr (kUsesDotProducts) {
      if (isa == Isa::neon_dot) return neon_dot::exported<Kernels>();
    }
  }
  if constexpr (is_built(Isa::neon)) {
    if (isa == Isa::neon || isa == Isa::neon_dot) return neon::exported<Kernels>();
  }
  if constexpr (is_built(Isa::wasm)) {
    if (isa == Isa::wasm) return wasm::exported<Kernels>();
  }
  if constexpr (is_built(Isa::scalar)) return scalar::exported<Kernels>();
  return {};
}

/// `isa` must be one of supported_isas(). Every kernel may read kReadSlack bytes past an operand.
template <typename Kernels>
const Kernels& get(Isa isa) {
  static const std::array<Kernels, kIsaCount> kByIsa = [] {
    std::array<Kernels, kIsaCount> all{};
    for (const Isa supported : supported_isas()) {
      all[static_cast<size_t>(supported)] = exported_for<Kernels>(supported);
    }
    return all;
  }();
  return kByIsa[static_cast<size_t>(isa)];
}

}  // namespace ferrule::kernels
