// The cases of the operator suite, which every backend runs.
//
// FERRULE_TEST_SCALE multiplies the number of cases: 0.1 suits an emulator, and 20 a long search.
// FERRULE_TEST_SEED runs just the case that a failure names.
#pragma once

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "ferrule/model.h"
#include "ops/suite/recipes.h"

namespace ferrule::testing {

/// A recipe with one kind of numbers.
struct Variant {
  std::string name;
  Numbers numbers;
  std::function<void(Draft&)> build;

  friend void PrintTo(const Variant& variant, std::ostream* stream) { *stream << variant.name; }
};

std::vector<Recipe> all_recipes();
std::vector<Variant> variants_of(const std::vector<Recipe>& recipes);

/// Consecutive seeds for the variant called `name`: `count` of them, unless the environment
/// variables above say otherwise.
std::vector<uint64_t> seeds(const std::string& name, int count);

std::string describe(const Program& program);

}  // namespace ferrule::testing
