#pragma once

#include <memory>

#include "backends/backend.h"
#include "kernels/core/isa.h"

namespace ferrule {

/// Makes the backend that runs SIMD kernels on a thread pool. A `max_packed_bytes` of
/// 0 means no limit.
/// The programs for the signatures of one `module`, which may be null, share their packed weights.
std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, size_t max_packed_bytes,
                                          const Module* module);

}  // namespace ferrule
