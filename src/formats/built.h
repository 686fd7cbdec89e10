// The formats that FERRULE_OMIT_FORMATS can leave out. Every build reads .tflite files.
#pragma once

namespace ferrule {

inline constexpr bool kReadsOnnx = FERRULE_READS_ONNX;
inline constexpr bool kReadsPaddle = FERRULE_READS_PADDLE;

}  // namespace ferrule
