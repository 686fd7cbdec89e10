// A backend in a shared library of its own, behind the C interface of ferrule/backend.h.
#pragma once

#include <memory>

#include "backends/backend.h"
#include "ferrule/model.h"

namespace ferrule {

/// Loads the library whose path is `options.backend`.
std::unique_ptr<Backend> make_plugin_backend(const CompileOptions& options);

}  // namespace ferrule
