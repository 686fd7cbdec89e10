#include "base/thread_pool.h"
#include "command.h"
#include "ferrule/model.h"
#include "json.h"
#include "text.h"

namespace ferrule::cli {
namespace {

ExitCode list_devices(bool json) {
  const Devices found = devices();
  if (json) {
    print_json({{"backends", found.backends},
                {"isas", found.isas},
                {"gpus", Json::Array()},
                {"processors", available_processors()}});
  } else {
    fmt::print("Backends:          {}\n", join(found.backends));
    fmt::print("Instruction sets:  {}\n", join(found.isas));
    fmt::print("Processors:        {}\n", available_processors());
    fmt::print("GPUs:              this build has no GPU backend\n");
  }
  return ExitCode::success;
}

}  // namespace

Command devices_command() {
  return {.name = "devices",
          .summary = "List the backends, instruction sets and GPUs of this machine",
          .examples = "The last instruction set is the default; --isa chooses another.",
          .run = list_devices};
}

}  // namespace ferrule::cli
