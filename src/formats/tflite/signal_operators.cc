// Fourier transforms, volumes, normalisations and detection.
#include <array>

#include "formats/tflite/source.h"

namespace ferrule::tflite {

std::span<const Translation> signal_operators() { return {}; }

}  // namespace ferrule::tflite
