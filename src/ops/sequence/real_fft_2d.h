#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The Fourier transform of real values over their last two axes.
///
/// Inputs: float32 [..., rows, columns], and the lengths [H, W], powers of two to which those axes
/// are cropped or padded with zeros. Output: complex64 [..., H, W / 2 + 1]; the rest of the
/// spectrum mirrors that.
struct RealFft2d {
  static std::string_view op_name() noexcept { return "real_fft_2d"; }
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  /// Bounds the magnitude of each bin's complex error.
  void bound(const BoundContext& context) const;
  size_t scratch_bytes(const Operands& operands) const;
};

enum class ComplexPartKind : uint8_t { real, imaginary, magnitude };

/// From complex64 to float32, element by element.
struct ComplexPart {
  ComplexPartKind kind = ComplexPartKind::real;

  std::string_view op_name() const noexcept;
  /// `kind` is given by the name.
  static void list_attributes(Attributes& /*list*/) {}
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
