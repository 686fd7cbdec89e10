// Fourier transforms, volumes and normalisations.
#include <array>
#include <utility>

#include "formats/tflite/source.h"
#include "ops/reduction/normalize.h"
#include "ops/sequence/real_fft_2d.h"
#include "ops/spatial/conv3d.h"

namespace ferrule::tflite {
namespace {

template <bool kTransposed>
Op conv3d(const Source& source) {
  // The file has a transposed convolution's output shape first and its volume third.
  if (kTransposed && source.node.inputs.size() >= 3) {
    std::swap(source.node.inputs[0], source.node.inputs[2]);
  }
  const auto options = source.options<fb::Conv3d>();
  return ops::Conv3d{.stride = {options.stride_z, options.stride_y, options.stride_x},
                     .dilation = {options.dilation_z, options.dilation_y, options.dilation_x},
                     .padding = window(options).padding,
                     .activation = activation(options.activation),
                     .transposed = kTransposed};
}

Op l2_normalize(const Source& source) {
  if (source.options<fb::L2Norm>().activation != fb::Activation::none) {
    fail(ErrorCode::unsupported, "it has a fused activation; make that an operator of its own");
  }
  return ops::L2Normalize{};
}

Op response_normalize(const Source& source) {
  const auto options = source.options<fb::ResponseNorm>();
  return ops::ResponseNormalize{options.radius, options.bias, options.alpha, options.beta};
}

constexpr std::array kSignalOperators = {
    LoweringRule{"COMPLEX_ABS", 1, plain<ops::ComplexPart, ops::ComplexPartKind::magnitude>},
    LoweringRule{"CONV_3D", 1, conv3d<false>},
    LoweringRule{"CONV_3D_TRANSPOSE", 1, conv3d<true>},
    LoweringRule{"IMAG", 1, plain<ops::ComplexPart, ops::ComplexPartKind::imaginary>},
    LoweringRule{"L2_NORMALIZATION", 2, l2_normalize},
    LoweringRule{"LOCAL_RESPONSE_NORMALIZATION", 1, response_normalize},
    LoweringRule{"REAL", 1, plain<ops::ComplexPart, ops::ComplexPartKind::real>},
    LoweringRule{"RFFT2D", 1, plain<ops::RealFft2d>},
};

}  // namespace

std::span<const LoweringRule> signal_operators() { return kSignalOperators; }

}  // namespace ferrule::tflite
