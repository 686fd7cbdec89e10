// Moving and generating the elements of terms of any type. Axes may be negative. A result keeps the
// quantization of its input, which must then have one scale.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "formats/lowering/dimensions.h"
#include "formats/lowering/term.h"

namespace ferrule::lowering {

/// A node that passes `x` on.
Term identity(Term x);
/// `x`, for a lowering that needs it to have `rank` axes. If its rank is unknown, the run checks
/// it.
Term with_rank(Term x, int rank);
/// One dimension may be -1, and is then inferred. A 0 means an empty axis.
Term reshape(Term x, const IntList& shape);
/// As reshape(), where 0 stands for the dimension that `x` has on that axis, as in ONNX and Paddle.
Term reshape_keeping_zeros(Term x, Term shape);
/// With no axes, nothing is dropped.
Term squeeze(Term x, const std::vector<int64_t>& axes);
/// `axes` are positions in the result.
Term unsqueeze(Term x, const std::vector<int64_t>& axes);

/// Axis i of the result is axis `permutation[i]` of `x`, which is returned if nothing moves.
Term transpose(Term x, const std::vector<int64_t>& permutation);
Term move_axis(Term x, int64_t from, int64_t to);
Term reverse(Term x, const std::vector<int64_t>& axes);

Term concat(const std::vector<Term>& parts, int64_t axis);
/// Along a new axis.
Term stack(const std::vector<Term>& parts, int64_t axis);
/// Into `count` parts, which are equal unless `sizes` lists them; one size may be -1.
Terms split(Term x, int64_t axis, size_t count, const IntList& sizes = {});

inline constexpr int64_t kToEnd = std::numeric_limits<int64_t>::max();
/// `begin:end:step` of one axis, as in Python.
struct AxisSlice {
  int64_t axis = 0;
  ListPart begin = 0;
  ListPart end = kToEnd;
  ListPart step = 1;
};
Term slice(Term x, const std::vector<AxisSlice>& slices);
/// One index of an axis, which is dropped.
Term pick(Term x, int64_t axis, int64_t index);
/// As NumPy's take(), but a negative index is an error: see wrap_negative_indices().
Term gather(Term x, Term indices, int64_t axis, int batch_dims = 0);
/// As NumPy's take_along_axis(). Negative indices count from the end.
Term gather_elements(Term x, Term indices, int64_t axis);
/// int64 `indices`, with `size` added to the negative ones.
Term wrap_negative_indices(Term indices, Term size);

/// `amounts` lists what comes before and after axis 0, then axis 1, and so on; none is negative.
/// Without a `value` it pads with zeros.
Term pad(Term x, const IntList& amounts, Term value = {});
Term broadcast_to(Term x, const IntList& shape);
Term tile(Term x, const IntList& copies);
/// `value` has one element.
Term fill(const IntList& shape, Term value);
/// The int64 list 0, 1, ... below `count`, which is not negative.
Term iota(Term count);

}  // namespace ferrule::lowering
