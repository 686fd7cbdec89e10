#pragma once

#include <vector>

#include "ops/suite/recipes.h"

namespace ferrule::testing {

/// Cases for what the shaders do in ways of their own.
std::vector<Recipe> gpu_recipes();

}  // namespace ferrule::testing
