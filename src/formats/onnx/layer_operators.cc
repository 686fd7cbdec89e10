// The layers of networks.
#include "formats/onnx/source.h"

namespace ferrule::onnx {

std::span<const Translation> layer_operators() { return {}; }

}  // namespace ferrule::onnx
