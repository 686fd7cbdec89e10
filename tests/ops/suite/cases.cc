#include "ops/suite/cases.h"

#include <fmt/core.h>

#include <cstdlib>

#include "compiler/program_impl.h"

namespace ferrule::testing {

std::vector<uint64_t> seeds(const std::string& name, int count) {
  if (const char* seed = std::getenv("FERRULE_TEST_SEED")) return {std::stoull(seed)};
  const char* scale = std::getenv("FERRULE_TEST_SCALE");
  const uint64_t first = first_seed(name);
  std::vector<uint64_t> result;
  do {
    result.push_back(first + result.size());
  } while (static_cast<double>(result.size()) < count * (scale ? std::stod(scale) : 1));
  return result;
}

std::string describe(const Program& program) {
  const CompileOptions& options = program.impl().options();
  std::string text = fmt::format("{} {}, {} threads, optimize {}, steps:", options.backend,
                                 program.isa(), program.threads(), options.optimize);
  for (const Step& step : program.impl().main_plan().steps) {
    for (const Step& part : parts_of(step)) text += fmt::format(" [{}]", part.name);
  }
  return text;
}

}  // namespace ferrule::testing
