// Tensors as the C interfaces describe them.
#pragma once

#include "ferrule/ferrule.h"
#include "ferrule/tensor_info.h"

namespace ferrule {

/// The result points into the arguments.
ferrule_tensor to_c_tensor(const char* name, const TensorInfo& info, const void* data) noexcept;

/// Throws at a number that is no element type.
DType from_c_dtype(int dtype);

}  // namespace ferrule
