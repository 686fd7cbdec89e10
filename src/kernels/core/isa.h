#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ferrule::kernels {

enum class Isa : uint8_t { scalar, sse4, avx2, avx2_vnni, avx512, avx512_vnni, neon, neon_dot };

std::string_view to_string(Isa isa) noexcept;

/// Those that this processor and its operating system support, from the plainest to the best.
const std::vector<Isa>& supported_isas();

/// The instruction set called `name`, or the best when that is empty. Throws `invalid_argument` at
/// an unknown name, and `unsupported` at one that this processor lacks.
Isa choose_isa(std::string_view name);

}  // namespace ferrule::kernels
