#pragma once

#include <memory>

#include "backends/backend.h"
#include "base/file.h"
#include "kernels/core/isa.h"

namespace ferrule {

/// Makes the backend that runs SIMD kernels on a thread pool. After packing weights that lie in
/// `file`, which may be null, the backend releases their pages of the file. A `max_packed_bytes` of
/// 0 means no limit.
std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, std::shared_ptr<const FileBytes> file,
                                          size_t max_packed_bytes);

}  // namespace ferrule
