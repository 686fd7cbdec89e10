#include "backends/vulkan/steps/copy.h"

#include <algorithm>
#include <span>

#include "base/arithmetic.h"

namespace ferrule::vulkan {
namespace {

bool moves_whole_quads(const Loops& loops) {
  const Axis& inner = loops.axes[0];
  int multiples = inner.dimension | inner.first | inner.last | loops.a_start | loops.b_start;
  for (const Axis& axis : std::span(loops.axes).first(loops.rank).subspan(1)) {
    multiples |= axis.a_stride | axis.b_stride;
  }
  const bool reverses = loops.outside != kPadding && inner.last - inner.first < inner.dimension;
  return inner.a_stride == 1 && inner.b_stride == 1 && !reverses && multiples % 4 == 0;
}

bool fills_in_order(const Loops& loops, const Operand& to) {
  int64_t filled = 1;
  for (const Axis& axis : std::span(loops.axes).first(loops.rank)) {
    if (axis.b_stride != filled) return false;
    filled *= axis.dimension;
  }
  return filled == to.elements * (to.format == kLong ? 2 : 1);
}

}  // namespace

void dispatch_copy(StepBuilder& builder, const Operand& to, const Operand& from,
                   const Loops& elements, int32_t padding) {
  const Loops loops = to.format == kLong ? in_words(elements) : elements;
  const bool aligned = moves_whole_quads(loops) && builder.keeps_alignment();
  builder.dispatch({.shader = {"copy"},
                    .options = {flag(aligned), flag(!aligned && fills_in_order(loops, to))},
                    .operands = {to, from},
                    .parameters = parameter_bytes(CopyParameters{loops, padding}),
                    .groups = groups_for(divide_up(loops.count, 4))});
}

std::vector<Loop> with_row_major_output(std::vector<Loop> nest) {
  int64_t stride = 1;
  for (size_t i = nest.size(); i-- > 0;) {
    nest[i].b_stride = stride;
    stride *= nest[i].dimension;
  }
  return nest;
}

Operand copy_to_temporary(StepBuilder& builder, const Operand& from,
                          const std::vector<Loop>& nest) {
  const Loops loops = loops_of(with_row_major_output(nest));
  Operand to = builder.temporary(loops.count, from.format);
  dispatch_copy(builder, to, from, loops);
  return to;
}

}  // namespace ferrule::vulkan
