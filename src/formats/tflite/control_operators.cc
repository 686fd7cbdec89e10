// Subgraph calls and variables.
#include <array>

#include "formats/tflite/source.h"

namespace ferrule::tflite {

std::span<const Translation> control_operators() { return {}; }

}  // namespace ferrule::tflite
