// Finds where iteration `index` of p.loops lies in its tensors a, b and c. Returns false if that
// is in a's padding.
bool locate(int index, out ivec3 at) {
  at = ivec3(p.loops.a_start, p.loops.b_start, 0);
  const int edge = int(p.loops.outside == kReflectionWithEdge);
  bool inside = true;
  for (int i = 0; i < p.loops.rank; ++i) {
    const Axis axis = p.loops.axes[i];
    const int position = take(index, axis.dimension);
    int source = position;
    if (position < axis.first) source = 2 * axis.first - edge - position;
    if (position >= axis.last) source = 2 * (axis.last - 1) + edge - position;
    at += ivec3(source * axis.a_stride, position * axis.b_stride, position * axis.c_stride);
    inside = inside && position >= axis.first && position < axis.last;
  }
  return inside || p.loops.outside != kPadding;
}
