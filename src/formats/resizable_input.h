// Marks an input that takes other dimensions than the file declares, as every Paddle input does.
#pragma once

#include <cstdint>

namespace ferrule {

/// A bit of TensorDef::free_axes above those of the axes. The input keeps its rank, but every
/// dimension may change. The bits of the axes still say what the file declares, which users see and
/// which gives an image its size.
inline constexpr uint32_t kResizableInput = uint32_t{1} << 31;

}  // namespace ferrule
