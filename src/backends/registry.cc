#include "backends/registry.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "backends/vulkan/vulkan_backend.h"
#include "base/fail.h"
#include "kernels/core/isa.h"

namespace ferrule {

std::unique_ptr<Backend> make_backend(const CompileOptions& options,
                                      std::shared_ptr<const FileBytes> file) {
  const kernels::Isa isa = kernels::choose_isa(options.isa);
  if (options.backend == "cpu") return make_cpu_backend(isa, std::move(file));
  if (options.backend == "reference") return make_reference_backend();
  if (options.backend == "vulkan") return make_vulkan_backend(options, std::move(file));
  fail(ErrorCode::invalid_argument, "there is no backend called {}; use cpu, reference or vulkan",
       quote(options.backend));
}

Devices devices() {
  Devices found{.backends = {"cpu", "reference"}, .gpus = list_gpus()};
  if (!found.gpus.empty()) found.backends.emplace_back("vulkan");
  for (const kernels::Isa isa : kernels::supported_isas()) {
    found.isas.emplace_back(kernels::to_string(isa));
  }
  return found;
}

}  // namespace ferrule
