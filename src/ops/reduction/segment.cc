#include "ops/reduction/segment.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/fail.h"
#include "ops/core/attributes.h"
#include "ops/quantization/integer_types.h"
#include "ops/reduction/reduce_group.h"

namespace ferrule::ops {
namespace {

int64_t count_segments(const InferContext& context, bool sorted) {
  if (sorted) {
    const auto ids = context.known_value(1).values<int32_t>();
    if (ids.empty()) return 0;
    if (ids.front() < 0 || !std::ranges::is_sorted(ids)) {
      fail(ErrorCode::invalid_model, "its segment ids must be sorted and not negative");
    }
    return int64_t{ids.back()} + 1;
  }
  const std::vector<int64_t> counts = context.known_integers(2);
  if (counts.size() != 1 || counts[0] < 0) {
    fail(ErrorCode::invalid_model, "its number of segments must be one value that is not negative");
  }
  return counts[0];
}

/// Calls `visit(output_at, count, for_each)`, with a group as ops/reduction/group_statistics.h
/// takes it. No id is past the last segment.
template <typename Visitor>
void for_each_group(const EvalContext& context, const Visitor& visit) {
  const Shape& shape = context.output().shape;
  if (shape.element_count() == 0) return;
  const int64_t width = shape.product(1, shape.rank());
  // The rows of each segment become a list, in their order.
  constexpr int64_t kEnd = -1;
  auto* first = reinterpret_cast<int64_t*>(context.scratch);
  int64_t* next = std::fill_n(first, shape[0], kEnd);
  for (int64_t row = context.input(1).shape.element_count() - 1; row >= 0; --row) {
    const int32_t id = context.in<int32_t>(1)[row];
    if (id < 0) continue;
    next[row] = first[id];
    first[id] = row;
  }
  for (int64_t segment = 0; segment < shape[0]; ++segment) {
    int64_t count = 0;
    for (int64_t row = first[segment]; row != kEnd; row = next[row]) ++count;
    for (int64_t column = 0; column < width; ++column) {
      visit(segment * width + column, count, [&](const auto& take) {
        for (int64_t row = first[segment]; row != kEnd; row = next[row]) take(row * width + column);
      });
    }
  }
}

}  // namespace

std::string_view SegmentReduce::op_name() const noexcept {
  // clang-format off
  switch (kind) {
    case ReduceKind::all:  return "segment_all";
    case ReduceKind::any:  return "segment_any";
    case ReduceKind::max:  return "segment_max";
    case ReduceKind::mean: return "segment_mean";
    case ReduceKind::min:  return "segment_min";
    case ReduceKind::prod: return "segment_prod";
    case ReduceKind::sum:  return "segment_sum";
  }
  // clang-format on
  return {};
}

void SegmentReduce::list_attributes(Attributes& list) const { list.add("sorted", sorted); }

void SegmentReduce::infer(InferContext& context) const {
  context.expect_operands(sorted ? 2 : 3);
  expect_shared_type(context, 1, {DType::float32, DType::int32});
  if (context.input(1).dtype != DType::int32) refuse_types(context);
  const Index& data = context.input(0).shape.extents();
  const Index& ids = context.input(1).shape.extents();
  if (ids.rank() == 0 || ids.rank() > (sorted ? std::min(1, data.rank()) : data.rank()) ||
      !std::equal(ids.begin(), ids.end(), data.begin())) {
    fail(ErrorCode::invalid_model, "its ids of shape {} do not number the rows of shape {}",
         to_string(context.input(1).shape), to_string(context.input(0).shape));
  }
  Index dimensions;
  dimensions.push_back(count_segments(context, sorted));
  for (int axis = ids.rank(); axis < data.rank(); ++axis) dimensions.push_back(data[axis]);
  context.output_shapes[0] = Shape(dimensions);
}

Status SegmentReduce::evaluate(const EvalContext& context) const noexcept {
  for (int64_t row = 0; row < context.input(1).shape.element_count(); ++row) {
    const int32_t id = context.in<int32_t>(1)[row];
    if (id >= context.output().shape[0]) return {"a segment id is past the last segment", id};
  }
  visit_among<float, int32_t>(context.output().dtype, [&]<typename T>(T) {
    const Range<T> finite{std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    for_each_group(context, [&](int64_t at, int64_t count, const auto& for_each) {
      const T result = fold(kind, context.in<T>(0), count, for_each);
      context.out<T>()[at] = count == 0 ? finite.clamp(result) : result;
    });
  });
  return {};
}

void SegmentReduce::bound(const BoundContext& context) const {
  for_each_group(context, [&](int64_t at, int64_t count, const auto& for_each) {
    context.output_errors[0][at] = bound_fold(kind, context, count, for_each);
  });
}

size_t SegmentReduce::scratch_bytes(const Operands& operands) const {
  const Shape& shape = operands.output().shape;
  if (shape.element_count() == 0) return 0;
  return static_cast<size_t>(shape[0] + operands.input(1).shape.element_count()) * sizeof(int64_t);
}

}  // namespace ferrule::ops
