// Reductions among the invocations of a group, as a tree whose shape is fixed. A subgroup's own
// reductions would be a little faster, but their order is the driver's choice.

shared Quad lane_values[kGroupSize];

Quad identity_of(int operation) {
  if (operation == kMaximum) return least();
  if (operation == kMinimum) return -least();
  return Quad(0);
}

Quad combine(int operation, Quad a, Quad b) {
  if (operation == kMaximum) return larger(a, b);
  if (operation == kMinimum) return smaller(a, b);
  if (operation == kCappedAdd) return min(a + b, Quad(1 << 29));
  return plus(a, b);
}

// Combines the values of `lanes` invocations that lie `spacing` apart, this one being number
// `lane`, and gives each of them the result. The whole group must call it.
Quad combine_lanes(int operation, Quad value, int lane, int lanes, int spacing) {
  const int own = local_index();
  lane_values[own] = value;
  barrier();
  for (int reach = lanes / 2; reach > 0; reach /= 2) {
    if (lane < reach) {
      lane_values[own] = combine(operation, lane_values[own], lane_values[own + reach * spacing]);
    }
    barrier();
  }
  const Quad result = lane_values[own - lane * spacing];
  barrier();
  return result;
}
