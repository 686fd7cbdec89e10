#pragma once

#include <cstdint>
#include <variant>

#include "ops/binary.h"
#include "ops/concat.h"
#include "ops/context.h"
#include "ops/conv.h"
#include "ops/convert.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "ops/softmax.h"
#include "ops/transpose.h"
#include "ops/transpose_conv.h"
#include "ops/unary.h"
#include "ops/unsupported.h"

namespace ferrule {

/// What a node computes: one of the operator families, with its attributes.
using Op =
    std::variant<ops::Unsupported, ops::ArgMax, ops::BatchMatMul, ops::Binary, ops::Concat,
                 ops::Conv, ops::Convert, ops::DepthwiseConv, ops::ExpandDims, ops::FullyConnected,
                 ops::Gather, ops::GatherNd, ops::Pad, ops::Pool, ops::Reduce, ops::Reshape,
                 ops::Resize, ops::ShapeOf, ops::Slice, ops::Softmax, ops::Split, ops::Squeeze,
                 ops::StridedSlice, ops::Transpose, ops::TransposeConv, ops::Unary>;

// These call the family's member of the same name; ops/context.h describes them.
void infer(const Op& op, InferContext& context);
Status evaluate(const Op& op, const EvalContext& context) noexcept;
/// A family without bound() only moves values, so its error is at most its inputs' largest.
void bound(const Op& op, const BoundContext& context);
/// 0 for a family without macs().
int64_t macs(const Op& op, const Operands& operands);

}  // namespace ferrule
