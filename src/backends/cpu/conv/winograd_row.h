#pragma once

#include <memory>

#include "backends/cpu/conv/gemm_convolution.h"

namespace ferrule::cpu {

/// Its Step::tile_error.
inline constexpr float kWinogradRowError = 64;

/// Whether Winograd's algorithm along the rows applies to `layer`, if they are long enough.
bool suits_winograd_rows(const Layer& layer) noexcept;
/// Whether the rows of such a layer are long enough for it to beat the direct convolution.
bool has_long_rows(const Geometry& geometry) noexcept;

/// `convolution` is bound to the shapes of a call.
std::shared_ptr<const Kernel> make_winograd_row_kernel(const Target& target,
                                                       GemmConvolution convolution);

}  // namespace ferrule::cpu
