#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"
#include "ferrule/model.h"

namespace ferrule {
namespace vulkan {
class Pipelines;
}

/// Empty where there is no loader or no device, or the build has no Vulkan.
std::vector<Gpu> list_gpus();

/// On the GPU that `options` choose.
std::unique_ptr<Backend> make_vulkan_backend(const CompileOptions& options);

/// On a device that the caller has opened.
std::unique_ptr<Backend> make_vulkan_backend(const std::shared_ptr<vulkan::Pipelines>& pipelines,
                                             Precision precision);

}  // namespace ferrule
