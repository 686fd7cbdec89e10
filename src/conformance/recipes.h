#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/draft.h"

namespace ferrule::conformance {

/// A kind of case. Each seed gives it other shapes, attributes and values.
struct Recipe {
  std::string name;
  std::vector<Numbers> numbers;
  std::function<void(Draft&)> build;
};

/// A recipe with one kind of numbers.
struct Variant {
  std::string name;
  Numbers numbers;
  std::function<void(Draft&)> build;
};

/// The cases of each variant have consecutive seeds of their own, so that together they try more
/// shapes.
uint64_t first_seed(std::string_view name) noexcept;

std::vector<Recipe> all_recipes();
std::vector<Variant> variants_of(const std::vector<Recipe>& recipes);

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

}  // namespace ferrule::conformance
