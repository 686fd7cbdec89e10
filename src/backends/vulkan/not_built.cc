// Takes the place of this folder's other sources when FERRULE_VULKAN is off.
#include "backends/vulkan/vulkan_backend.h"
#include "base/fail.h"

namespace ferrule {

std::vector<Gpu> list_gpus() { return {}; }

std::unique_ptr<Backend> make_vulkan_backend(const CompileOptions& /*options*/) {
  fail(ErrorCode::unsupported,
       "this build has no vulkan backend; use cpu, or build with FERRULE_VULKAN");
}

}  // namespace ferrule
