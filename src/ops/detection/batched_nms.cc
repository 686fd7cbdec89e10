#include "ops/detection/batched_nms.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/core/numeric_types.h"
#include "ops/detection/box.h"
#include "ops/movement/common.h"

namespace ferrule::ops {
namespace {

Box read_box(const float* values, bool has_centres) noexcept {
  const float a = values[0];
  const float b = values[1];
  const float c = values[2];
  const float d = values[3];
  if (has_centres) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
  // A NaN in the second corner leaves the box without area.
  return Box::from_corners(a, b, std::isnan(c) ? a : c, std::isnan(d) ? b : d);
}

/// The boxes whose scores are high enough, the best first.
std::span<int64_t> rank_candidates(const EvalContext& context, const float* scores) noexcept {
  auto* order = reinterpret_cast<int64_t*>(context.scratch);
  size_t count = 0;
  for (int64_t box = 0; box < context.input(kNmsScores).shape[2]; ++box) {
    const bool qualifies = context.has_input(kNmsScoreLimit)
                               ? scores[box] > *context.in<float>(kNmsScoreLimit)
                               : !std::isnan(scores[box]);
    if (qualifies) order[count++] = box;
  }
  std::sort(order, order + count, [scores](int64_t a, int64_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });
  return {order, count};
}

}  // namespace

void BatchedNms::list_attributes(Attributes& list) const { list.add("has_centres", has_centres); }

void BatchedNms::infer(InferContext& context) const {
  context.expect_operands(4, 1);
  if (context.input(0).dtype != DType::float32 ||
      context.input(kNmsScores).dtype != DType::float32 || context.output().dtype != DType::int64) {
    refuse_types(context);
  }
  const Shape& boxes = context.input(0).shape;
  const Shape& scores = context.input(kNmsScores).shape;
  if (scores.rank() != 3 || boxes != Shape{scores[0], scores[2], 4}) {
    fail(ErrorCode::invalid_model, "it takes boxes [B, N, 4] and scores [B, C, N]");
  }
  movement::expect_integers(context, kNmsMaxKept, 1);
  movement::expect_one_value(context, kNmsOverlapLimit, DType::float32);
  if (context.has_input(kNmsScoreLimit))
    movement::expect_one_value(context, kNmsScoreLimit, DType::float32);
  const int64_t most = std::clamp<int64_t>(context.known_integers(kNmsMaxKept)[0], 0, scores[2]);
  context.output_shapes[0] = Shape{scores[0], scores[1], most};
}

Status BatchedNms::evaluate(const EvalContext& context) const noexcept {
  const Shape& shape = context.output().shape;
  if (shape.element_count() == 0) return {};
  const int64_t box_count = context.input(kNmsScores).shape[2];
  const float limit = *context.in<float>(kNmsOverlapLimit);
  std::fill_n(context.out<int64_t>(), shape.element_count(), -1);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const float* boxes = context.in<float>(0) + row / shape[1] * box_count * 4;
    const auto box_of = [&](int64_t index) { return read_box(boxes + 4 * index, has_centres); };
    int64_t* kept = context.out<int64_t>() + row * shape[2];
    int64_t count = 0;
    for (const int64_t next :
         rank_candidates(context, context.in<float>(kNmsScores) + row * box_count)) {
      if (!is_suppressed(box_of(next), std::span(kept, kept + count), limit, box_of)) {
        kept[count++] = next;
      }
      if (count == shape[2]) break;
    }
  }
  return {};
}

int64_t BatchedNms::macs(const Operands& operands) const {
  return checked_multiply(operands.input(kNmsScores).shape.element_count(),
                          operands.output().shape.back())
      .value_or(INT64_MAX);
}

size_t BatchedNms::scratch_bytes(const Operands& operands) const {
  const Shape& scores = operands.input(kNmsScores).shape;
  return scores.element_count() == 0 ? 0 : static_cast<size_t>(scores.back()) * sizeof(int64_t);
}

}  // namespace ferrule::ops
