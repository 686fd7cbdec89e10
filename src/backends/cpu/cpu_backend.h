#pragma once

#include <memory>

#include "backends/backend.h"
#include "base/file.h"
#include "kernels/core/isa.h"

namespace ferrule {

/// SIMD kernels on a thread pool. Once it has packed weights that lie in `file`, which may be null,
/// it lets their pages go.
std::unique_ptr<Backend> make_cpu_backend(kernels::Isa isa, std::shared_ptr<const FileBytes> file);

}  // namespace ferrule
