#include "ops/detection/ssd_post_process.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/core/op.h"
#include "ops/detection/box.h"

namespace ferrule::ops {
namespace {

constexpr size_t kOffsets = 0;
constexpr size_t kScores = 1;
constexpr size_t kAnchors = 2;

struct Candidate {
  float score;
  int32_t label;
  int64_t anchor;
};

/// A total order, so that the result does not depend on how a library sorts.
constexpr auto kBetter = [](const Candidate& a, const Candidate& b) {
  return std::tie(b.score, a.label, a.anchor) < std::tie(a.score, b.label, b.anchor);
};

/// That order within one class as a number, which sorts much faster. A lower rank is better, and
/// its lower half is the anchor.
uint64_t rank_of(float score, int64_t anchor) noexcept {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // The sum turns -0 into 0.
  const uint32_t falling = score < 0 ? bits : bits ^ 0x7FFF'FFFFU;
  return uint64_t{falling} << 32 | static_cast<uint64_t>(anchor);
}

struct Detection : Candidate {
  Box box;
};

/// What the scratch has room for. Suppression runs in one pass per class, or in one for all.
struct Capacity {
  int64_t candidates = 0;
  int64_t kept_per_pass = 0;
  int64_t passes = 0;

  Capacity(const SsdPostProcess& op, const Operands& operands) noexcept {
    const int64_t anchors = operands.input(kAnchors).shape[0];
    if (anchors == 0) return;
    candidates = std::max<int64_t>(anchors, op.classes);
    kept_per_pass = std::min<int64_t>(anchors, op.max_detections);
    if (op.per_class) kept_per_pass = std::min<int64_t>(kept_per_pass, op.detections_per_class);
    passes = op.per_class ? op.classes : 1;
  }
};

/// Reads the real values of a float32 or 8-bit input.
class RealInput {
 public:
  RealInput(const EvalContext& context, size_t i) noexcept
      : data_(context.input_data[i]),
        dtype_(context.input(i).dtype),
        scale_(context.input(i).quantization.scale()),
        zero_point_(context.input(i).quantization.zero_point()) {}

  float operator[](int64_t position) const noexcept { return largest(position, 1); }

  /// The largest of `count` values from `first` on. It is NaN only if they all are.
  float largest(int64_t first, int64_t count) const noexcept {
    float result = 0;
    with_type([&](const auto& largest_of) { result = largest_of(first, count); });
    return result;
  }

  /// Calls `visit` with largest() for the input's type, so that a loop need not test the type.
  template <typename Visit>
  void with_type(const Visit& visit) const noexcept {
    visit_among<float, int8_t, uint8_t>(dtype_, [&]<typename T>(T) {
      visit([input = *this](int64_t first, int64_t count) {
        return input.largest_of(reinterpret_cast<const T*>(input.data_) + first, count);
      });
    });
  }

 private:
  static float largest_of(const float* values, int64_t count) noexcept {
    float best = values[0];
    for (int64_t i = 1; i < count; ++i) {
      if (values[i] > best || std::isnan(best)) best = values[i];
    }
    return best;
  }

  template <typename T>
  float largest_of(const T* values, int64_t count) const noexcept {
    T best = values[0];
    // The compiler vectorizes a loop of a fixed length.
    constexpr int64_t kBlock = 16;
    int64_t i = 1;
    for (; i + kBlock <= count; i += kBlock) {
      for (int64_t j = 0; j < kBlock; ++j) best = best > values[i + j] ? best : values[i + j];
    }
    for (; i < count; ++i) best = std::max(best, values[i]);
    return static_cast<float>(best - zero_point_) * scale_;
  }

  const std::byte* data_;
  DType dtype_;
  float scale_;
  int32_t zero_point_;
};

class Detector {
 public:
  Detector(const SsdPostProcess& op, const EvalContext& context) noexcept
      : op_(op),
        context_(context),
        offsets_(context, kOffsets),
        scores_(context, kScores),
        anchors_(context, kAnchors),
        anchor_count_(context.input(kAnchors).shape[0]),
        columns_(context.input(kScores).shape[2]),
        capacity_(op, context),
        candidates_(reinterpret_cast<Candidate*>(context.scratch)),
        kept_(reinterpret_cast<Detection*>(candidates_ + capacity_.candidates)) {}

  Status run() noexcept {
    if (const int64_t anchor = first_inverted_anchor(); anchor < anchor_count_) {
      return {"the anchor with this index has a negative size", anchor};
    }
    for (int32_t pass = 0; pass < capacity_.passes; ++pass) {
      select_boxes(pass, op_.per_class ? 1 : op_.classes);
    }
    const int64_t count = std::min<int64_t>(kept_count_, op_.max_detections);
    std::partial_sort(kept_, kept_ + count, kept_ + kept_count_, kBetter);
    for (int64_t i = 0; i < count; ++i) {
      op_.per_class ? write(i, kept_[i].box, kept_[i]) : write_best_classes(i);
    }
    *context_.out<float>(3) = static_cast<float>(count);
    return {};
  }

 private:
  int64_t score_position(int64_t anchor, int32_t label) const noexcept {
    return (anchor + 1) * columns_ - op_.classes + label;
  }

  int64_t first_inverted_anchor() const noexcept {
    int64_t found = 0;
    anchors_.with_type([&, count = anchor_count_](const auto& value) {
      int64_t anchor = 0;
      while (anchor < count && !(value(4 * anchor + 2, 1) < 0 || value(4 * anchor + 3, 1) < 0))
        ++anchor;
      found = anchor;
    });
    return found;
  }

  /// The ranks of the anchors whose best score among the `labels` classes from `label` on is
  /// enough.
  std::span<uint64_t> rank_anchors(int32_t label, int32_t labels) const noexcept {
    auto* const ranks = reinterpret_cast<uint64_t*>(candidates_);
    size_t count = 0;
    scores_.with_type([&, anchors = anchor_count_, stride = columns_](const auto& largest) {
      uint64_t* end = ranks;
      for (int64_t anchor = 0, at = score_position(0, label); anchor < anchors;
           ++anchor, at += stride) {
        const float score = largest(at, labels);
        *end = rank_of(score, anchor);
        end += score >= op_.min_score ? 1 : 0;
      }
      count = static_cast<size_t>(end - ranks);
    });
    return {ranks, count};
  }

  /// Rounds where LiteRT does.
  Box decode(int64_t anchor) const noexcept {
    const int64_t first = anchor * context_.input(kOffsets).shape[2];
    const auto ends = [&](int axis) {
      const auto offset = [&](int i) { return double{offsets_[first + i]} / op_.scales[i]; };
      const double size = anchors_[4 * anchor + axis + 2];
      const auto centre = static_cast<float>(offset(axis) * size + anchors_[4 * anchor + axis]);
      const auto half = static_cast<float>(0.5 * std::exp(offset(axis + 2)) * size);
      return std::pair(centre - half, centre + half);
    };
    const auto [top, bottom] = ends(0);
    const auto [left, right] = ends(1);
    return {top, left, bottom, right};
  }

  /// One pass of suppression, which appends to `kept_`.
  void select_boxes(int32_t label, int32_t labels) noexcept {
    const std::span<uint64_t> ranks = rank_anchors(label, labels);
    // Few candidates are ever looked at, so they are sorted in growing batches, and decoded last.
    const int64_t first = kept_count_;
    auto sorted_end = ranks.begin();
    for (auto next = ranks.begin();
         next != ranks.end() && kept_count_ - first < capacity_.kept_per_pass; ++next) {
      if (next == sorted_end) {
        sorted_end += std::min<int64_t>(ranks.end() - next,
                                        2 * capacity_.kept_per_pass + 3 * (next - ranks.begin()));
        std::partial_sort(next, sorted_end, ranks.end());
      }
      const int64_t anchor = static_cast<uint32_t>(*next);
      const Box box = decode(anchor);
      const auto box_of = [](const Detection& detection) { return detection.box; };
      if (!is_suppressed(box, std::span(kept_ + first, kept_ + kept_count_), op_.max_overlap,
                         box_of)) {
        const float score = scores_.largest(score_position(anchor, label), labels);
        kept_[kept_count_++] = {{score, label, anchor}, box};
      }
    }
  }

  void write_best_classes(int64_t kept_index) noexcept {
    const Detection& detection = kept_[kept_index];
    Candidate* end = candidates_;
    for (int32_t label = 0; label < op_.classes; ++label) {
      const float score = scores_[score_position(detection.anchor, label)];
      if (!std::isnan(score)) *end++ = {score, label, detection.anchor};
    }
    const int64_t count = std::min<int64_t>(end - candidates_, op_.classes_per_detection);
    std::partial_sort(candidates_, candidates_ + count, end, kBetter);
    for (int64_t i = 0; i < count; ++i) {
      write(kept_index * op_.classes_per_detection + i, detection.box, candidates_[i]);
    }
  }

  void write(int64_t row, const Box& box, const Candidate& candidate) const noexcept {
    std::memcpy(context_.out<float>(0) + 4 * row, &box, sizeof(box));
    context_.out<float>(1)[row] = static_cast<float>(candidate.label);
    context_.out<float>(2)[row] = candidate.score;
  }

  const SsdPostProcess& op_;
  const EvalContext& context_;
  RealInput offsets_;
  RealInput scores_;
  RealInput anchors_;
  int64_t anchor_count_;
  int64_t columns_;
  Capacity capacity_;
  Candidate* candidates_;
  Detection* kept_;
  int64_t kept_count_ = 0;
};

void check_attributes(const SsdPostProcess& op) {
  const auto expect_at_least = [](int32_t least, int32_t value, const char* what) {
    if (value < least) {
      fail(ErrorCode::invalid_model, "its number of {} is {} and must be at least {}", what, value,
           least);
    }
  };
  expect_at_least(1, op.classes, "classes");
  expect_at_least(0, op.max_detections, "detections");
  expect_at_least(1, op.classes_per_detection, "classes per detection");
  if (op.per_class) expect_at_least(1, op.detections_per_class, "detections per class");
  if (!(op.max_overlap > 0 && op.max_overlap <= 1)) {
    fail(ErrorCode::invalid_model, "its overlap threshold is {} and must be above 0 and at most 1",
         op.max_overlap);
  }
  for (const float scale : op.scales) {
    if (!std::isnormal(scale)) fail(ErrorCode::invalid_model, "its boxes have the scale {}", scale);
  }
}

}  // namespace

void SsdPostProcess::list_attributes(Attributes& list) const {
  list.add("classes", classes);
  list.add("max_detections", max_detections);
  list.add("per_class", per_class);
  list.add("detections_per_class", detections_per_class);
  list.add("classes_per_detection", classes_per_detection);
  list.add("min_score", min_score);
  list.add("max_overlap", max_overlap);
  list.add("scales", scales);
}

void SsdPostProcess::infer(InferContext& context) const {
  context.expect_operands(3, 0, 4);
  check_attributes(*this);
  for (const TensorInfo* input : context.inputs) {
    const bool has_one_scale = is_8_bit(input->dtype) && input->quantization.scales.size() == 1;
    if (input->dtype != DType::float32 && !has_one_scale) refuse_types(context);
  }
  for (const TensorInfo* output : context.outputs) {
    if (output->dtype != DType::float32) refuse_types(context);
  }
  const Shape& offsets = context.input(kOffsets).shape;
  const Shape& scores = context.input(kScores).shape;
  const Shape& anchors = context.input(kAnchors).shape;
  const auto has_row_per_anchor = [&](const Shape& shape) {
    return shape.rank() == 3 && shape[0] == 1 && shape[1] == anchors[0];
  };
  if (anchors.rank() != 2 || anchors[1] != 4 || !has_row_per_anchor(offsets) || offsets[2] < 4 ||
      !has_row_per_anchor(scores) || scores[2] < classes || scores[2] - 1 > classes) {
    fail(ErrorCode::invalid_model,
         "it takes boxes [1, N, 4 or more], scores [1, N, {} or one more] and anchors [N, 4]",
         classes);
  }
  const int64_t rows = int64_t{max_detections} * classes_per_detection;
  context.output_shapes[0] = {1, rows, 4};
  context.output_shapes[1] = context.output_shapes[2] = {1, rows};
  context.output_shapes[3] = {1};
}

Status SsdPostProcess::evaluate(const EvalContext& context) const noexcept {
  for (size_t i = 0; i < context.output_count(); ++i) {
    std::fill_n(context.out<float>(i), context.output(i).shape.element_count(), 0.0F);
  }
  return Detector(*this, context).run();
}

void SsdPostProcess::bound(const BoundContext& context) const { bound_choices(context); }

int64_t SsdPostProcess::macs(const Operands& operands) const {
  const Capacity capacity(*this, operands);
  return checked_multiply(operands.input(kAnchors).shape[0],
                          capacity.passes * capacity.kept_per_pass)
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t SsdPostProcess::scratch_bytes(const Operands& operands) const {
  const Capacity capacity(*this, operands);
  return capacity.candidates * sizeof(Candidate) +
         capacity.passes * capacity.kept_per_pass * sizeof(Detection);
}

}  // namespace ferrule::ops
