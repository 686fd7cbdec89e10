// Matrix products, and convolutions as products whose left rows are gathered from windows.
//
// A group computes a tile of TILE_ROWS x 4 * COLUMN_THREADS, and each invocation keeps THREAD_ROWS
// x 4 of it in registers. With SHARED_TILES the group fetches each operand once, into shared
// memory. Without, invocations read through the cache, which is all that shared memory is on most
// mobile GPUs. The sums have the same order either way.
//
// Three forms need a feature of the device, and give the same bits as the plain one:
//   DOT_PRODUCTS  keeps four bytes in a word, and multiplies them with one instruction.
//   HALVES        keeps float16 operands as such, which halves the tiles. Sums stay float32.
//   SUBGROUPS     without tiles, has four neighbours fetch a row each and pass them around.
#version 450
#include "tensors.glsl"
#include "numbers.glsl"
PARAMETERS(ProductParameters);
#include "finish.glsl"

layout(constant_id = 9) const int THREAD_ROWS = 4;
layout(constant_id = 10) const int COLUMN_THREADS = 16;
layout(constant_id = 11) const bool SHARED_TILES = true;
layout(constant_id = 12) const int ROWS = kPlainRows;
layout(constant_id = 13) const bool A_ALIGNED = false;
layout(constant_id = 14) const bool B_ALIGNED = false;
// Whether to store partial sums, [splits, batches, rows, quads], for product_sum.comp.
layout(constant_id = 15) const bool SPLIT = false;
// For DOT_PRODUCTS, whether b has a zero point.
layout(constant_id = 16) const bool B_SHIFTED = false;

// A `Left` is four terms of a row of a. They meet kRightRows `Right`s, each for four columns of b.
#if defined(DOT_PRODUCTS)
#define Left int
#define Right ivec4
const int kRightRows = 1;
#elif defined(HALVES)
#define Left f16vec4
#define Right f16vec4
const int kRightRows = 4;
#else
#define Left Quad
#define Right Quad
const int kRightRows = 4;
#endif

const int ROW_THREADS = kGroupSize / COLUMN_THREADS;
const int TILE_ROWS = ROW_THREADS * THREAD_ROWS;
const int A_TILE = TILE_ROWS * kTileQuads;
const int B_TILE = kRightRows * kTileQuads * COLUMN_THREADS;
const int A_FETCHES = (A_TILE + kGroupSize - 1) / kGroupSize;
const int B_FETCHES = (B_TILE + kGroupSize - 1) / kGroupSize;

shared Left a_tile[SHARED_TILES ? A_TILE : 1];
shared Right b_tile[SHARED_TILES ? B_TILE : 1];

// The group's share of the work, and this invocation's place in it.
int batch;
ivec2 phase;
int first_row;
int first_quad;
int last_quad;
int thread_row;
int column;

Quad sums[THREAD_ROWS];

// The start of a row's image, and the corner of its window.
struct Row {
  int start;
  ivec2 corner;
};

// A place along a sum. In a transposed convolution, taps count among those of the phase.
struct Term {
  int tap_y;
  int tap_x;
  int channel;
};

ivec2 phases() { return ROWS == kTransposedWindowRows ? ivec2(p.phases_x, p.phases_y) : ivec2(1); }
ivec2 padding() { return ivec2(p.slide.pad_left, p.slide.pad_top); }
int taps_across() { return divide_up(p.slide.kernel_width, phases().x); }

// Returns the output pixel of `row`, and leaves the number of its image in `row`.
ivec2 locate_pixel(inout int row) {
  const int x = take(row, divide_up(p.slide.out_width, phases().x));
  const int y = take(row, divide_up(p.slide.out_height, phases().y));
  return ivec2(x, y) * phases() + phase;
}

// The filter's tap for a term of a transposed convolution. The last of a phase may lie outside it.
bool locate_tap(Term term, out ivec2 tap) {
  tap = ivec2(term.tap_x, term.tap_y) * phases() + (phase + padding()) % phases();
  return all(lessThan(tap, ivec2(p.slide.kernel_width, p.slide.kernel_height)));
}

// A row past the end repeats the last, and is never stored.
Row locate_row(int row) {
  row = min(row, p.rows - 1);
  if (ROWS == kPlainRows) return Row(batch * p.a_batch + row * p.a_pitch, ivec2(0));
  const ivec2 pixel = locate_pixel(row);
  const int start = batch * p.a_batch + row * p.slide.height * p.slide.width * p.a_pitch;
  if (ROWS == kTransposedWindowRows) return Row(start, pixel + padding());
  return Row(start, pixel * ivec2(p.slide.stride_x, p.slide.stride_y) - padding());
}

Term locate_term(int quad) {
  if (ROWS == kPlainRows) return Term(0, 0, 4 * quad);
  const int channel = 4 * take(quad, divide_up(p.depth, 4));
  const int tap_x = take(quad, taps_across());
  return Term(quad, tap_x, channel);
}

void advance(inout Term term) {
  term.channel += 4;
  if (ROWS == kPlainRows || term.channel < p.depth) return;
  term.channel = 0;
  if (++term.tap_x < taps_across()) return;
  term.tap_x = 0;
  ++term.tap_y;
}

// Returns false for a term in the padding.
bool locate_a(Row row, Term term, out int at) {
  at = row.start + term.channel;
  if (ROWS == kPlainRows) return true;
  ivec2 tap = ivec2(term.tap_x, term.tap_y);
  if (ROWS == kTransposedWindowRows && !locate_tap(term, tap)) return false;
  const ivec2 reach = tap * ivec2(p.slide.dilation_x, p.slide.dilation_y);
  ivec2 source = row.corner + (ROWS == kWindowRows ? reach : -reach);
  if (ROWS == kTransposedWindowRows) {
    if (source.y < 0 || source.x < 0) return false;
    if (take(source.y, p.slide.stride_y) != 0 || take(source.x, p.slide.stride_x) != 0) return false;
  }
  at += (source.y * p.slide.width + source.x) * p.a_pitch;
  return all(lessThan(uvec2(source), uvec2(p.slide.width, p.slide.height)));
}

#ifdef DOT_PRODUCTS

// OpSDot, on words of four signed bytes. This version of GLSL has no name for it.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(int a, int b, spirv_literal int format);

// The terms keep their zero point, which the bias makes up for. Unsigned ones are moved by 128.
Left fetch_a(Row row, Term term) {
  int at;
  uint word = pack_bytes(uvec4(p.a_zero));
  if (locate_a(row, term, at)) {
    word = A_ALIGNED ? a_words[at >> 2] : pack_bytes(a_some(at, p.depth - term.channel, false));
  }
  return int(a_format == kUnsignedByte ? word ^ 0x80808080u : word);
}

Right fetch_b(int row) {
  if (column >= p.columns) return Right(0);
  return Right(b_quads[(batch * p.b_batch / 4 + row * p.b_pitch + column) >> 2]);
}

void accumulate(inout Quad sum, Left a, Right b[kRightRows]) {
  [[unroll]] for (int i = 0; i < 4; ++i) sum[i] += packed_dot(a, b[0][i], 0);
  if (B_SHIFTED) sum -= packed_dot(a, int(pack_bytes(uvec4(p.b_zero))), 0);
}

#else

Left fetch_a(Row row, Term term) {
  int at;
  if (!locate_a(row, term, at)) return Left(0);
  const int count = p.depth - term.channel;
  const Quad values = from_bits(a_some(at, count, A_ALIGNED), p.a_zero);
  return Left(A_ALIGNED ? values : mix(Quad(0), values, first_lanes(count)));
}

Right fetch_b(int row) {
  if (ROWS == kTransposedWindowRows) {
    const Term term = locate_term(row / 4);
    ivec2 tap;
    if (!locate_tap(term, tap)) return Right(0);
    row = (tap.y * p.slide.kernel_width + tap.x) * 4 * divide_up(p.depth, 4) + term.channel + row % 4;
  }
  if (row >= p.b_rows || column >= p.columns) return Right(0);
  const int at = batch * p.b_batch + row * p.b_pitch + column;
  return Right(from_bits(b_some(at, p.columns - column, B_ALIGNED), p.b_zero));
}

void accumulate(inout Quad sum, Left a, Right b[kRightRows]) {
  [[unroll]] for (int i = 0; i < 4; ++i) sum = multiply_add(Quad(a[i]), Quad(b[i]), sum);
}

#endif

void sum_directly() {
  // Four neighbours have the same rows, and leave or stay together.
  if (first_row + thread_row >= p.rows || column / 16 * 16 >= p.columns) return;
#ifdef SUBGROUPS
  const Row own_row = locate_row(first_row + local_index() % 4 * ROW_THREADS + thread_row);
#else
  Row rows[THREAD_ROWS];
  [[unroll]] for (int r = 0; r < THREAD_ROWS; ++r) {
    rows[r] = locate_row(first_row + r * ROW_THREADS + thread_row);
  }
#endif
  Term term = locate_term(first_quad);
  for (int quad = first_quad; quad < last_quad; ++quad) {
    Right b[kRightRows];
    [[unroll]] for (int i = 0; i < kRightRows; ++i) b[i] = fetch_b(kRightRows * quad + i);
#ifdef SUBGROUPS
    const Left a = fetch_a(own_row, term);
    accumulate(sums[0], subgroupQuadBroadcast(a, 0), b);
    accumulate(sums[1], subgroupQuadBroadcast(a, 1), b);
    accumulate(sums[2], subgroupQuadBroadcast(a, 2), b);
    accumulate(sums[3], subgroupQuadBroadcast(a, 3), b);
#else
    [[unroll]] for (int r = 0; r < THREAD_ROWS; ++r) accumulate(sums[r], fetch_a(rows[r], term), b);
#endif
    advance(term);
  }
}

void multiply_tiles() {
  const int thread_column = local_index() % COLUMN_THREADS;
  [[unroll]] for (int quad = 0; quad < kTileQuads; ++quad) {
    Right b[kRightRows];
    [[unroll]] for (int i = 0; i < kRightRows; ++i) {
      b[i] = b_tile[(kRightRows * quad + i) * COLUMN_THREADS + thread_column];
    }
    [[unroll]] for (int r = 0; r < THREAD_ROWS; ++r) {
      accumulate(sums[r], a_tile[(r * ROW_THREADS + thread_row) * kTileQuads + quad], b);
    }
  }
}

// Each iteration starts loading the next tiles, and multiplies the current ones in the meantime.
void sum_through_tiles() {
  Row rows[A_FETCHES];
  [[unroll]] for (int i = 0; i < A_FETCHES; ++i) {
    rows[i] = locate_row(first_row + (i * kGroupSize + local_index()) / kTileQuads);
  }
  for (int quad = first_quad; quad < last_quad + kTileQuads; quad += kTileQuads) {
    Left next_a[A_FETCHES];
    Right next_b[B_FETCHES];
    const int own_quad = quad + local_index() % kTileQuads;
    const Term term = locate_term(own_quad);
    [[unroll]] for (int i = 0; i < A_FETCHES; ++i) {
      const bool wanted = own_quad < last_quad && i * kGroupSize + local_index() < A_TILE;
      next_a[i] = wanted ? fetch_a(rows[i], term) : Left(0);
    }
    [[unroll]] for (int i = 0; i < B_FETCHES; ++i) {
      const int row = kRightRows * quad + i * ROW_THREADS + thread_row;
      next_b[i] = row < kRightRows * min(last_quad, quad + kTileQuads) ? fetch_b(row) : Right(0);
    }
    if (quad > first_quad) multiply_tiles();
    barrier();
    [[unroll]] for (int i = 0; i < A_FETCHES; ++i) {
      const int at = i * kGroupSize + local_index();
      if (at < A_TILE) a_tile[at] = next_a[i];
    }
    [[unroll]] for (int i = 0; i < B_FETCHES; ++i) {
      const int at = i * kGroupSize + local_index();
      if (at < B_TILE) b_tile[at] = next_b[i];
    }
    barrier();
  }
}

void store_row(int row, Quad sum) {
  if (ROWS == kTransposedWindowRows) {
    const ivec2 pixel = locate_pixel(row);
    if (pixel.y >= p.slide.out_height || pixel.x >= p.slide.out_width) return;
    row = (row * p.slide.out_height + pixel.y) * p.slide.out_width + pixel.x;
  }
  finish(sum, batch * p.table_batch + column / 4, batch * p.out_batch + row * p.out_pitch + column,
         p.columns - column);
}

void store_sums(int split) {
  // Each iteration stores sums[0] and shifts the others down. Unrolling would repeat all of
  // finish() for each row, and an index that varies would push the sums out of the registers.
  const int end = min(p.rows, first_row + TILE_ROWS);
  [[dont_unroll]] for (int row = first_row + thread_row; row < end; row += ROW_THREADS) {
    if (SPLIT) {
      const int line = (split * p.batches + batch) * p.rows + row;
      store_quad(line * 4 * divide_up(p.columns, 4) + column, to_bits(sums[0]));
    } else {
      store_row(row, sums[0]);
    }
    [[unroll]] for (int r = 1; r < THREAD_ROWS; ++r) sums[r - 1] = sums[r];
  }
}

void main() {
  int group = group_index();
  const int tile_column = take(group, divide_up(p.columns, 4 * COLUMN_THREADS));
  first_row = take(group, divide_up(p.rows, TILE_ROWS)) * TILE_ROWS;
  batch = take(group, p.batches);
  phase.x = take(group, phases().x);
  phase.y = take(group, phases().y);
  const int split = group;

  first_quad = split * p.split_quads;
  last_quad = min(first_quad + p.split_quads, p.sum_quads);
  thread_row = local_index() / COLUMN_THREADS;
  column = 4 * (tile_column * COLUMN_THREADS + local_index() % COLUMN_THREADS);
  [[unroll]] for (int r = 0; r < THREAD_ROWS; ++r) sums[r] = Quad(0);

  if (SHARED_TILES) {
    sum_through_tiles();
  } else {
    sum_directly();
  }
  if (column < p.columns) store_sums(split);
}
