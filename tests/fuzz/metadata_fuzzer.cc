// The metadata in a .tflite file with the label files that are zipped onto its end, and the
// properties of an ONNX file.
#include "data/metadata.h"
#include "fuzzer.h"

namespace ferrule::fuzzing {

void fuzz(Bytes input) {
  const Model model = Model::load(input);
  const processing::Metadata metadata(model, 0);
  for (const TensorSpec& tensor : model.inputs()) {
    attempt([&] { metadata.image(tensor); });
    attempt([&] { metadata.audio(tensor); });
  }
  for (const TensorSpec& tensor : model.outputs()) {
    for (const char* locale : {"", "pt_BR"}) attempt([&] { metadata.labels(tensor, locale); });
  }
}

}  // namespace ferrule::fuzzing
