#include "ops/detection/nms.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/detection/box.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

constexpr size_t kSigma = 5;

struct QueuedBox {
  float score;
  int32_t box;
  /// How many of the kept boxes this one has been compared with; its score accounts for those.
  int64_t compared;
};

/// A binary heap, highest score first. It is spelled out because the order of equal scores shows in
/// the result and differs between standard libraries. This order is LiteRT's.
class ScoreHeap {
 public:
  explicit ScoreHeap(std::byte* memory) noexcept : heap_(reinterpret_cast<QueuedBox*>(memory)) {}

  bool empty() const noexcept { return size_ == 0; }
  int64_t size() const noexcept { return size_; }
  void push(QueuedBox candidate) noexcept { raise(size_++, candidate); }

  QueuedBox pop() noexcept {
    const QueuedBox best = heap_[0];
    const QueuedBox last = heap_[--size_];
    int64_t hole = 0;
    for (int64_t child = 1; child < size_; hole = child, child = 2 * hole + 1) {
      if (child + 1 < size_ && heap_[child + 1].score >= heap_[child].score) ++child;
      heap_[hole] = heap_[child];
    }
    raise(hole, last);
    return best;
  }

 private:
  void raise(int64_t hole, QueuedBox candidate) noexcept {
    for (; hole > 0 && heap_[(hole - 1) / 2].score < candidate.score; hole = (hole - 1) / 2) {
      heap_[hole] = heap_[(hole - 1) / 2];
    }
    heap_[hole] = candidate;
  }

  QueuedBox* heap_;
  int64_t size_ = 0;
};

Box box_at(const EvalContext& context, int64_t index) noexcept {
  const float* corners = context.in<float>(0) + 4 * index;
  return Box::from_corners(corners[0], corners[1], corners[2], corners[3]);
}

/// Compares a candidate with those of the `kept` boxes that are new to it, which under soft
/// suppression lowers its score. Returns false if it is suppressed.
bool stays_candidate(const EvalContext& context, float sigma, int64_t kept,
                     QueuedBox& candidate) noexcept {
  const Box box = box_at(context, candidate.box);
  const float decay = sigma > 0 ? -0.5F / sigma : 0;
  for (int64_t i = kept - 1; i >= candidate.compared; --i) {
    const float shared = overlap(box, box_at(context, context.out<int32_t>()[i]));
    if (shared >= *context.in<float>(kNmsOverlapLimit)) return false;
    // Through float64, so that the result does not depend on the C library's last bit.
    if (sigma > 0) candidate.score *= static_cast<float>(std::exp(double{decay * shared * shared}));
    if (!(candidate.score > *context.in<float>(kNmsScoreLimit))) return false;
  }
  candidate.compared = kept;
  return true;
}

}  // namespace

void Nms::list_attributes(Attributes& list) const { list.add("soft", soft); }

void Nms::infer(InferContext& context) const {
  const size_t outputs = soft ? 3 : 2;
  context.expect_operands(soft ? 6 : 5, 0, outputs);
  const TensorInfo& boxes = context.input(0);
  const TensorInfo& scores = context.input(kNmsScores);
  if (boxes.dtype != DType::float32 || scores.dtype != DType::float32 || scores.shape.rank() != 1 ||
      boxes.shape.extents() != Index{scores.shape[0], 4}) {
    fail(ErrorCode::invalid_model, "its boxes and scores must be float32[N, 4] and float32[N]");
  }
  movement::expect_integers(context, kNmsMaxKept, 1);
  for (size_t i = kNmsOverlapLimit; i < context.input_count(); ++i) {
    movement::expect_one_value(context, i, DType::float32);
  }
  for (size_t i = 0; i < outputs; ++i) {
    const DType dtype = soft && i == 1 ? DType::float32 : DType::int32;
    if (context.output(i).dtype != dtype) {
      fail(ErrorCode::invalid_model, "output {} must be {}", i, to_string(dtype));
    }
  }
  movement::expect_index_output(context, 0, scores.shape[0]);
  std::ranges::fill(context.output_shapes, Shape{context.known_integers(kNmsMaxKept)[0]});
  context.output_shapes.back() = Shape{};
}

Status Nms::evaluate(const EvalContext& context) const noexcept {
  const float sigma = soft ? *context.in<float>(kSigma) : 0;
  if (sigma < 0) return {"the sign of sigma must not be negative", -1};
  ScoreHeap queue(context.scratch);
  for (int32_t box = 0; box < context.input(kNmsScores).shape[0]; ++box) {
    const float score = context.in<float>(kNmsScores)[box];
    if (score > *context.in<float>(kNmsScoreLimit)) queue.push({score, box, 0});
  }
  movement::clear_output(context);
  if (soft) std::fill_n(context.out<float>(1), context.output().shape[0], 0.0F);

  const int64_t most = std::min(queue.size(), context.output().shape[0]);
  int64_t kept = 0;
  while (kept < most && !queue.empty()) {
    QueuedBox candidate = queue.pop();
    const float queued_score = candidate.score;
    if (!stays_candidate(context, sigma, kept, candidate)) continue;
    if (candidate.score == queued_score) {
      if (soft) context.out<float>(1)[kept] = candidate.score;
      context.out<int32_t>()[kept++] = candidate.box;
    }
    // As in LiteRT, a kept box goes back too, and is then suppressed by its overlap with itself.
    queue.push(candidate);
  }
  *context.out<int32_t>(context.output_count() - 1) = static_cast<int32_t>(kept);
  return {};
}

int64_t Nms::macs(const Operands& operands) const {
  const int64_t boxes = operands.input(kNmsScores).shape.element_count();
  return checked_multiply(boxes, std::min(boxes, operands.output().shape.element_count()))
      .value_or(std::numeric_limits<int64_t>::max());
}

size_t Nms::scratch_bytes(const Operands& operands) const {
  return operands.input(kNmsScores).shape.element_count() * sizeof(QueuedBox);
}

}  // namespace ferrule::ops
