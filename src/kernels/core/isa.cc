// Highway's own detection is not used: its NEON target asks for AES, which common boards lack, and
// it knows neither 256-bit VNNI nor sdot.
#include "kernels/core/isa.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/fail.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace ferrule::kernels {
namespace {

constexpr std::array<std::string_view, 8> kNames = {"scalar", "sse4",        "avx2", "avx2-vnni",
                                                    "avx512", "avx512-vnni", "neon", "neon-dot"};

#if defined(__x86_64__)
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  constexpr unsigned kAvxVnniBit = 1U << 4;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & kAvxVnniBit) != 0;
}

std::vector<Isa> detect() {
  std::vector<Isa> isas = {Isa::scalar};
  if (!__builtin_cpu_supports("sse4.2")) return isas;
  isas.push_back(Isa::sse4);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return isas;
  }
  isas.push_back(Isa::avx2);
  if (has_avx_vnni()) isas.push_back(Isa::avx2_vnni);
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw")) {
    return isas;
  }
  isas.push_back(Isa::avx512);
  if (__builtin_cpu_supports("avx512vnni")) isas.push_back(Isa::avx512_vnni);
  return isas;
}
#elif defined(__aarch64__)
std::vector<Isa> detect() {
  std::vector<Isa> isas = {Isa::scalar, Isa::neon};
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::neon_dot);
  return isas;
}
#else
std::vector<Isa> detect() { return {Isa::scalar}; }
#endif

/// Those of `isas` whose kernels this build has.
std::vector<Isa> built_among(std::vector<Isa> isas) {
#ifdef FERRULE_OMIT_SSE4
  std::erase(isas, Isa::sse4);
#endif
#ifdef FERRULE_OMIT_AVX2
  std::erase(isas, Isa::avx2);
  std::erase(isas, Isa::avx2_vnni);
#endif
#ifdef FERRULE_OMIT_AVX512
  std::erase(isas, Isa::avx512);
  std::erase(isas, Isa::avx512_vnni);
#endif
#ifdef FERRULE_OMIT_NEON
  std::erase(isas, Isa::neon);
  std::erase(isas, Isa::neon_dot);
#endif
  return isas;
}

std::string list_supported() {
  std::string list;
  for (const Isa isa : supported_isas()) {
    list += list.empty() ? "" : ", ";
    list += to_string(isa);
  }
  return list;
}

}  // namespace

std::string_view to_string(Isa isa) noexcept { return kNames[static_cast<size_t>(isa)]; }

const std::vector<Isa>& supported_isas() {
  static const std::vector<Isa> isas = built_among(detect());
  return isas;
}

Isa choose_isa(std::string_view name) {
  if (name.empty()) return supported_isas().back();
  for (const Isa isa : supported_isas()) {
    if (to_string(isa) == name) return isa;
  }
  if (std::ranges::find(kNames, name) == kNames.end()) {
    fail(ErrorCode::invalid_argument, "there is no instruction set called {}; use one of {}",
         quote(name), list_supported());
  }
  fail(ErrorCode::unsupported, "this processor or build lacks {}; it has {}", name,
       list_supported());
}

}  // namespace ferrule::kernels
