#include "ops/suite/cases.h"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "compiler/program_impl.h"

namespace ferrule::testing {

std::vector<Recipe> all_recipes() {
  std::vector<Recipe> all;
  for (const auto& recipes :
       {arithmetic_recipes(), exact_recipes(), sampling_recipes(), movement_recipes(),
        fusion_recipes(), sequence_recipes(), language_recipes(), layout_recipes()}) {
    all.insert(all.end(), recipes.begin(), recipes.end());
  }
  return all;
}

std::vector<uint64_t> seeds(const std::string& name, int count) {
  if (const char* seed = std::getenv("FERRULE_TEST_SEED")) return {std::stoull(seed)};
  const char* scale = std::getenv("FERRULE_TEST_SCALE");
  // Each test has seeds of its own, so that together they try more shapes.
  uint32_t first = 0;
  for (const char letter : name) first = first * 131 + static_cast<uint8_t>(letter);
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

std::vector<Variant> variants_of(const std::vector<Recipe>& recipes) {
  constexpr std::array kNames = {"real", "whole", "non_finite", "int8", "uint8"};
  std::vector<Variant> variants;
  for (const Recipe& recipe : recipes) {
    for (const Numbers numbers : recipe.numbers) {
      variants.push_back(
          {recipe.name + "_" + kNames[static_cast<size_t>(numbers)], numbers, recipe.build});
    }
  }
  return variants;
}

}  // namespace ferrule::testing
