#pragma once

#include <vector>

#include "ops/suite/recipes.h"

namespace ferrule::testing {

/// Cases that reach code paths which only the shaders have, such as tile edges and split sums.
std::vector<Recipe> gpu_recipes();

}  // namespace ferrule::testing
