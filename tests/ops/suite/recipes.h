#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/suite/draft.h"

namespace ferrule::testing {

/// A kind of case. Each seed gives it other shapes, attributes and values.
struct Recipe {
  std::string name;
  std::vector<Numbers> numbers;
  std::function<void(Draft&)> build;
};

std::vector<Recipe> arithmetic_recipes();
/// Casts, comparisons, searches and arithmetic on plain integers, in each of their types.
std::vector<Recipe> exact_recipes();
std::vector<Recipe> sampling_recipes();
std::vector<Recipe> movement_recipes();
/// Several operators in the patterns that backends fuse, or place in shared memory.
std::vector<Recipe> fusion_recipes();
std::vector<Recipe> sequence_recipes();
std::vector<Recipe> language_recipes();
std::vector<Recipe> layout_recipes();

}  // namespace ferrule::testing
