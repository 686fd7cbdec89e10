#pragma once

#include <limits>
#include <string>

#include "formats/tflite/reader.h"
#include "graph/graph.h"

namespace ferrule::tflite {

/// Stands for a file's scale of 0, since a tensor's scales must be positive. It is too small to
/// change a quantized result, or a float one by more than a subnormal number.
inline constexpr float kScaleForZero = std::numeric_limits<float>::denorm_min();

struct ImportedTensor {
  TensorDef def;
  /// Why Ferrule cannot represent the tensor, as in "has type string"; empty if it can. When it is
  /// set, only the name and the number in `def` can be relied on.
  std::string unsupported_reason;
};

/// Tensor number `index` of a graph. A weight borrows its bytes from the file, unless it is sparse,
/// and is made dense, or has values of 2 or 4 bits, which are widened to 8.
ImportedTensor import_tensor(Reader& reader, const fb::Tensor& tensor, int index);

/// For a tensor of this type and shape. `stored` may be null.
Quantization read_quantization(Reader& reader, const fb::Quantization* stored,
                               const TensorInfo& info);

/// Null unless the tensor is quantized block-wise. It is then imported as plain integers.
const fb::Blocks* blocks_of(const fb::Tensor& tensor) noexcept;

}  // namespace ferrule::tflite
