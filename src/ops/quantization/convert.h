#pragma once

#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

enum class ConvertKind : uint8_t {
  cast,        ///< Converts the stored values, and ignores any quantization.
  quantize,    ///< From float32, or from another quantization.
  dequantize,  ///< To float32, from a quantized type or from float16.
  densify,     ///< Copies a sparse weight, which the importer has made dense already.
};

/// Changes each element to the output's type.
struct Convert {
  ConvertKind kind = ConvertKind::cast;
  /// For quantizing floats, whose ties otherwise go away from zero.
  bool ties_to_even = false;
  /// For a cast from float32 to float16 that only stores an operator's result, and that the file
  /// does not ask for. A plan may give the result's readers the float32 values.
  bool may_skip_rounding = false;

  std::string_view op_name() const noexcept;
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
};

}  // namespace ferrule::ops
