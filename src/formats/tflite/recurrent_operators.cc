// RNN, LSTM and SVDF.
#include <array>

#include "formats/tflite/source.h"

namespace ferrule::tflite {

std::span<const Translation> recurrent_operators() { return {}; }

}  // namespace ferrule::tflite
