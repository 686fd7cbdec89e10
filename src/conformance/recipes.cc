#include "conformance/recipes.h"

#include <array>

namespace ferrule::conformance {

uint64_t first_seed(std::string_view name) noexcept {
  uint32_t seed = 0;
  for (const char letter : name) seed = seed * 131 + static_cast<uint8_t>(letter);
  return seed;
}

std::vector<Recipe> all_recipes() {
  std::vector<Recipe> all;
  for (const auto& recipes :
       {arithmetic_recipes(), exact_recipes(), sampling_recipes(), movement_recipes(),
        fusion_recipes(), sequence_recipes(), language_recipes(), layout_recipes()}) {
    all.insert(all.end(), recipes.begin(), recipes.end());
  }
  return all;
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

}  // namespace ferrule::conformance
