#pragma once

#include <vector>

#include "conformance/recipes.h"

namespace ferrule::testing {

using namespace conformance;

/// Cases that reach code paths which only the shaders have, such as tile edges and split sums.
std::vector<Recipe> gpu_recipes();

}  // namespace ferrule::testing
