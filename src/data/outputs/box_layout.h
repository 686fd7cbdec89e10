// Recognises how a detector has arranged its boxes in its outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ferrule/processing.h"

namespace ferrule::processing {

struct BoxLayout {
  enum class Kind : uint8_t {
    /// Four outputs: [1, N, 4] as fractions (top, left, bottom, right), classes, scores, a count.
    ssd,
    /// [1, 4 + classes, N]: centre x, centre y, width, height, and a score for each class.
    yolo_v8,
    /// [1, N, 5 + classes]: as above, with the score of there being an object after the box.
    yolo_v5,
    /// [1, N, 6], suppressed already: left, top, right, bottom, score and class.
    yolo_end_to_end,
  };

  Kind kind;
  /// How many classes the model tells apart; 0 if that is not known.
  size_t classes = 0;
  /// Positions among the outputs. A YOLO model has everything in `boxes`, and `indices` is the
  /// same.
  size_t boxes = 0;
  size_t indices = 0;
  size_t scores = 0;
  size_t count = 0;
};

/// Nothing unless the outputs are surely a detector's, by its metadata or by having a box for each
/// cell of YOLO's grids. With `is_expected`, fitting `labels`, their number, is enough.
std::optional<BoxLayout> find_box_layout(const Program& program, std::span<const Tensor> outputs,
                                         const Mapping& mapping, size_t labels, bool is_expected);

[[noreturn]] void refuse_box_layout(std::span<const Tensor> outputs);

}  // namespace ferrule::processing
