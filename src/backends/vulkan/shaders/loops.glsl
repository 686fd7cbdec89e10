// Finds where iteration `index` of p.loops lies in its two tensors. Returns whether it is within
// each axis's [first, last).
bool locate(int index, out int a_at, out int b_at) {
  a_at = p.loops.a_start;
  b_at = p.loops.b_start;
  bool inside = true;
  for (int i = 0; i < p.loops.rank; ++i) {
    const Axis axis = p.loops.axes[i];
    const int position = take(index, axis.dimension);
    a_at += position * axis.a_stride;
    b_at += position * axis.b_stride;
    inside = inside && position >= axis.first && position < axis.last;
  }
  return inside;
}
