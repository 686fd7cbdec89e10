// The custom operators that common models use.
#include <array>

#include "formats/tflite/source.h"

namespace ferrule::tflite {

std::span<const Translation> custom_operators() { return {}; }

}  // namespace ferrule::tflite
