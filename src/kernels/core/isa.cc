#include "kernels/core/isa.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/fail.h"
#include "platform/processor.h"

namespace ferrule::kernels {
namespace {

constexpr std::array<std::string_view, kIsaCount> kNames = {
    "scalar",      "sse4", "avx2",     "avx2-vnni", "avx512",
    "avx512-vnni", "neon", "neon-dot", "neon-i8mm", "wasm"};

std::vector<Isa> detect() {
  const platform::ProcessorFeatures has = platform::processor_features();
  const bool has_avx2 = has.sse4_2 && has.avx2 && has.fma && has.bmi2;
  const bool has_avx512 = has_avx2 && has.avx512;
  std::vector<Isa> isas;
  const auto add = [&](Isa isa, bool runs_here) {
    if (runs_here && is_built(isa)) isas.push_back(isa);
  };
  add(Isa::scalar, true);
  add(Isa::sse4, has.sse4_2);
  add(Isa::avx2, has_avx2);
  add(Isa::avx2_vnni, has_avx2 && has.avx_vnni);
  add(Isa::avx512, has_avx512);
  add(Isa::avx512_vnni, has_avx512 && has.avx512_vnni);
  add(Isa::neon, has.neon);
  add(Isa::neon_dot, has.neon_dot);
  add(Isa::neon_i8mm, has.neon_dot && has.neon_i8mm);
  add(Isa::wasm, has.wasm_simd);
  if (isas.empty()) fail(ErrorCode::unsupported, "this build has no kernels for this processor");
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
  static const std::vector<Isa> isas = detect();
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
