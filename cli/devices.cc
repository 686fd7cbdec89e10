#include "base/thread_pool.h"
#include "command.h"
#include "ferrule/model.h"
#include "json.h"
#include "platform/processor.h"
#include "text.h"

namespace ferrule::cli {
namespace {

Json gpus_json(const std::vector<Gpu>& gpus) {
  Json::Array items;
  for (const Gpu& gpu : gpus) {
    items.emplace_back(Json::Object{{"index", items.size()},
                                    {"name", gpu.name},
                                    {"kind", gpu.kind},
                                    {"software", gpu.kind == "software"},
                                    {"api_version", gpu.api_version},
                                    {"fp16", gpu.fp16},
                                    {"unified_memory", gpu.unified_memory},
                                    {"memory_bytes", gpu.memory_bytes}});
  }
  return items;
}

void print_gpus(const std::vector<Gpu>& gpus) {
  if (gpus.empty())
    fmt::print("GPUs:              none; `--backend vulkan` says what is missing\n");
  for (size_t i = 0; i < gpus.size(); ++i) {
    const Gpu& gpu = gpus[i];
    fmt::print(
        "{:<19}{}: {}, Vulkan {}, {} of {}memory\n", fmt::format("GPU {}:", i), printable(gpu.name),
        gpu.kind == "software" ? "software, emulated on the processor" : gpu.kind, gpu.api_version,
        format_bytes(gpu.memory_bytes), gpu.unified_memory ? "unified " : "");
  }
}

ExitCode list_devices(bool json) {
  const Devices found = devices();
  if (json) {
    print_json({{"backends", found.backends},
                {"isas", found.isas},
                {"gpus", gpus_json(found.gpus)},
                {"processors", platform::available_processors()}});
  } else {
    fmt::print("Backends:          {}\n", join(found.backends));
    fmt::print("Instruction sets:  {}\n", join(found.isas));
    fmt::print("Processors:        {}\n", platform::available_processors());
    print_gpus(found.gpus);
  }
  return ExitCode::success;
}

}  // namespace

Command devices_command() {
  return {.name = "devices",
          .summary = "List the backends, instruction sets and GPUs of this machine",
          .examples =
              "The last instruction set is the default; --isa chooses another.\n"
              "A real GPU is preferred to a software one; --device chooses by number or name.",
          .run = list_devices};
}

}  // namespace ferrule::cli
