// For functions along the last axis. p.lanes neighbouring invocations share a row.
#include "numbers.glsl"
#include "lanes.glsl"
PARAMETERS(RowParameters);

layout(constant_id = 5) const bool ALIGNED = false;

int row;
int lane;
// 0 for an invocation past the last row, which must still meet the barriers.
int row_end;

void find_row() {
  row = global_index();
  lane = take(row, p.lanes);
  row_end = row < p.rows ? p.dimension : 0;
}

#define FOR_OWN_QUADS(i) for (int i = 4 * lane; i < row_end; i += 4 * p.lanes)

Quad fetch(int i) { return from_bits(a_some(row * p.dimension + i, row_end - i, ALIGNED), 0); }
void store(int i, Quad x) { store_some(row * p.dimension + i, row_end - i, ALIGNED, to_bits(x)); }

// With zeros past the end of the row.
Quad within_row(int i, Quad x) { return mix(Quad(0), x, first_lanes(row_end - i)); }

Quad combine_row(int operation, Quad value) {
  value = combine(operation, value, value.zwxy);
  value = combine(operation, value, value.yxwz);
  return combine_lanes(operation, value, lane, p.lanes, 1);
}
