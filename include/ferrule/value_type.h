#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/dtype.h"
#include "ferrule/shape.h"

namespace ferrule {

/// The type that an ONNX file gives a value. Ferrule holds every value as one tensor, in the forms
/// that docs/formats.md gives.
struct ValueType {
  enum class Kind : uint8_t {
    tensor,
    sequence,           ///< A packed list of tensors.
    optional_tensor,    ///< A packed list of one tensor, or of none.
    optional_sequence,  ///< A packed list, whose count is -1 if it is absent.
    labels,             ///< Strings, as int64 positions in `labels`.
    class_scores,       ///< A map for each row, whose columns are `labels` or `class_numbers`.
  };

  Kind kind = Kind::tensor;
  /// That of the tensor, or of those in the list.
  DType element = DType::float32;
  /// With -1 for a free axis. Nothing if the file does not give the rank.
  std::optional<Index> dimensions;
  /// For each of `dimensions`, the file's symbol, such as "batch", or "".
  std::vector<std::string> axis_names;
  std::vector<std::string> labels;
  std::vector<int64_t> class_numbers;

  bool is_list() const noexcept {
    return kind == Kind::sequence || kind == Kind::optional_tensor ||
           kind == Kind::optional_sequence;
  }
};

}  // namespace ferrule
