// What the tests add to the operator suite of src/conformance/.
//
// FERRULE_TEST_SCALE multiplies the number of cases: 0.1 suits an emulator, and 20 a long search.
// FERRULE_TEST_SEED runs just the case that a failure names.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "conformance/recipes.h"
#include "ferrule/model.h"

namespace ferrule::conformance {

inline void PrintTo(const Variant& variant, std::ostream* stream) { *stream << variant.name; }

}  // namespace ferrule::conformance

namespace ferrule::testing {

using namespace conformance;

/// Consecutive seeds for the variant called `name`: `count` of them, unless the environment
/// variables above say otherwise.
std::vector<uint64_t> seeds(const std::string& name, int count);

std::string describe(const Program& program);

}  // namespace ferrule::testing
