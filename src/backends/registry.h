#pragma once

#include <memory>

#include "backends/backend.h"
#include "base/file.h"
#include "ferrule/model.h"

namespace ferrule {

/// The backend that `options` names. `file`, which may be null, is where the model's weights lie.
std::unique_ptr<Backend> make_backend(const CompileOptions& options,
                                      std::shared_ptr<const FileBytes> file = nullptr);

}  // namespace ferrule
