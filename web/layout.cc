// ferrule.mjs reads a ferrule_tensor straight from memory, at these offsets.
#include <cstddef>

#include "ferrule/ferrule.h"

static_assert(offsetof(ferrule_tensor, name) == 0);
static_assert(offsetof(ferrule_tensor, dtype) == 4);
static_assert(offsetof(ferrule_tensor, rank) == 8);
static_assert(offsetof(ferrule_tensor, shape) == 12);
static_assert(offsetof(ferrule_tensor, shape_signature) == 16);
static_assert(offsetof(ferrule_tensor, scale_count) == 24);
static_assert(offsetof(ferrule_tensor, scales) == 28);
static_assert(offsetof(ferrule_tensor, zero_points) == 32);
static_assert(offsetof(ferrule_tensor, quantized_axis) == 36);
static_assert(offsetof(ferrule_tensor, byte_size) == 40);
static_assert(offsetof(ferrule_tensor, data) == 44);
