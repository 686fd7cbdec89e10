#include "kernels/core/table.h"

#include <map>

namespace ferrule::kernels {

// The files in simd/ are compiled once per instruction set, each time into a namespace of its own.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FERRULE_DECLARE_KERNELS(isa)            \
  namespace isa {                               \
  void add_all_kernels(KernelTable& table);     \
  void add_gemm_q8_kernels(KernelTable& table); \
  }

FERRULE_DECLARE_KERNELS(scalar)
FERRULE_DECLARE_KERNELS(sse4)
FERRULE_DECLARE_KERNELS(avx2)
FERRULE_DECLARE_KERNELS(avx2_vnni)
FERRULE_DECLARE_KERNELS(avx512)
FERRULE_DECLARE_KERNELS(avx512_vnni)
FERRULE_DECLARE_KERNELS(neon)
FERRULE_DECLARE_KERNELS(neon_dot)

namespace {

KernelTable make_table(Isa isa) {
  KernelTable table;
  // The dot-product extensions change the 8-bit GEMM alone.
  switch (isa) {
#if defined(__x86_64__) && !defined(FERRULE_OMIT_SSE4)
    case Isa::sse4:
      sse4::add_all_kernels(table);
      break;
#endif
#if defined(__x86_64__) && !defined(FERRULE_OMIT_AVX2)
    case Isa::avx2:
    case Isa::avx2_vnni:
      avx2::add_all_kernels(table);
      if (isa == Isa::avx2_vnni) avx2_vnni::add_gemm_q8_kernels(table);
      break;
#endif
#if defined(__x86_64__) && !defined(FERRULE_OMIT_AVX512)
    case Isa::avx512:
    case Isa::avx512_vnni:
      avx512::add_all_kernels(table);
      if (isa == Isa::avx512_vnni) avx512_vnni::add_gemm_q8_kernels(table);
      break;
#endif
#if defined(__aarch64__) && !defined(FERRULE_OMIT_NEON)
    case Isa::neon:
    case Isa::neon_dot:
      neon::add_all_kernels(table);
      if (isa == Isa::neon_dot) neon_dot::add_gemm_q8_kernels(table);
      break;
#endif
    default:
      scalar::add_all_kernels(table);
  }
  return table;
}

}  // namespace

const KernelTable& kernel_table(Isa isa) {
  static const std::map<Isa, KernelTable> tables = [] {
    std::map<Isa, KernelTable> all;
    for (const Isa supported : supported_isas()) all[supported] = make_table(supported);
    return all;
  }();
  return tables.at(isa);
}

}  // namespace ferrule::kernels
