#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/core/context.h"

namespace ferrule::ops {

/// The last stage of an SSD detector: decodes boxes, and keeps the best that do not overlap.
/// box.h says how its suppression differs from that of Nms and BatchedNms.
///
/// Inputs: offsets [1, N, 4 or more]; scores [1, N, classes], with perhaps a first column for the
/// background; and anchors [N, 4]. Offsets and anchors are centre y, centre x, height and width.
/// Outputs, all float32 and padded with zeros to R = max_detections * classes_per_detection: boxes
/// [1, R, 4] as top, left, bottom and right; classes [1, R]; scores [1, R]; and the count [1].
struct SsdPostProcess {
  int32_t classes = 0;
  int32_t max_detections = 0;
  /// Whether each class is suppressed separately, and keeps at most `detections_per_class` boxes.
  /// Otherwise a box is ranked by its best score, and is listed for its best
  /// `classes_per_detection` classes.
  bool per_class = false;
  int32_t detections_per_class = 0;
  int32_t classes_per_detection = 1;
  float min_score = 0;
  /// The largest intersection over union that a box may have with a better, kept one.
  float max_overlap = 0;
  /// What the four offsets have been multiplied by.
  std::array<float, 4> scales{};

  static std::string_view op_name() noexcept { return "ssd_post_process"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
  void bound(const BoundContext& context) const;
  int64_t macs(const Operands& operands) const;
  size_t scratch_bytes(const Operands& operands) const;
};

}  // namespace ferrule::ops
