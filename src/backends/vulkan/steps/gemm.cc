#include "backends/vulkan/steps/gemm.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace ferrule::vulkan {
namespace {

/// The shortest part that a sum is split into. A shorter one would spend more time on storing its
/// result than on computing it.
constexpr int64_t kLeastSplitQuads = 16;
constexpr int64_t kMostSplits = 32;

struct Tile {
  int thread_rows = 4;
  int column_threads = 16;

  int rows() const { return kGroupSize / column_threads * thread_rows; }
  int columns() const { return 4 * column_threads; }
  int64_t count(const ProductParameters& p) const {
    return int64_t{p.batches} * p.phases_y * p.phases_x * divide_up(p.rows, rows()) *
           divide_up(p.columns, columns());
  }
};

/// A larger tile loads less for each multiplication. So this takes the widest that is not mostly
/// padding, and then the tallest that still leaves work for the whole device.
Tile choose_tile(const ProductParameters& p, const Tuning& tuning) {
  Tile tile;
  const auto is_wasteful = [&] {
    return int64_t{round_up(p.columns, tile.columns())} * 3 > int64_t{p.columns} * 4;
  };
  while (tile.column_threads > 4 && is_wasteful()) tile.column_threads /= 2;

  // Mobile GPUs have too few registers for 32 sums, and narrow tiles too little shared memory.
  const Tile tall{8, tile.column_threads};
  if (tuning.shared_tiles && tall.column_threads == 16 && p.rows >= tall.rows() &&
      tall.count(p) >= tuning.busy_groups) {
    return tall;
  }
  if (2 * p.rows <= tile.rows()) tile.thread_rows = 1;
  return tile;
}

void divide_into_phases(ProductParameters& p) {
  const Slide& s = p.slide;
  if (s.dilation_y == 1 && s.stride_y <= s.out_height && s.pad_top >= 0) p.phases_y = s.stride_y;
  if (s.dilation_x == 1 && s.stride_x <= s.out_width && s.pad_left >= 0) p.phases_x = s.stride_x;
  const int images = p.rows / (s.out_height * s.out_width);
  p.rows = images * divide_up(s.out_height, p.phases_y) * divide_up(s.out_width, p.phases_x);
  p.sum_quads = divide_up(s.kernel_height, p.phases_y) * divide_up(s.kernel_width, p.phases_x) *
                divide_up(p.depth, 4);
}

/// A network's late layers have few pixels and long sums. Their tiles alone leave the device idle,
/// so each sum is split among several work groups.
void choose_split(ProductParameters& p, int64_t tiles, const Tuning& tuning) {
  const int64_t most = p.phases_y * p.phases_x > 1 ? 1 : kMostSplits;
  const int64_t wanted =
      std::min({tuning.busy_groups / tiles, p.sum_quads / kLeastSplitQuads, most});
  p.split_quads = round_up(divide_up(p.sum_quads, std::max(narrow(wanted), 1)), kTileQuads);
  p.splits = divide_up(p.sum_quads, p.split_quads);
}

}  // namespace

void describe_packed(const FilterView& view, ProductParameters& parameters) {
  parameters.columns = narrow(view.columns.count);
  parameters.depth = narrow(view.depth.count);
  parameters.b_rows = narrow(view.taps.count * view.packed_depth());
  parameters.b_pitch = narrow(view.packed_columns());
  parameters.b_batch = view.batches.count > 1 ? narrow(view.packed_batch()) : 0;
  parameters.table_batch = view.groups() > 1 ? parameters.b_pitch / 4 : 0;
}

std::string dispatch_product(StepBuilder& builder, Product product, const Epilogue& epilogue) {
  ProductParameters& p = product.parameters;
  const Tuning& tuning = builder.tuning();
  const bool quantized = builder.info(epilogue.result).dtype != DType::float32;
  const EpilogueArguments finish(builder, product.b, epilogue, p.columns % 4 == 0);
  p.finish = finish.parameters;
  p.b_zero = product.b.zero;
  p.sum_quads = divide_up(p.b_rows, 4);
  p.phases_y = p.phases_x = 1;
  if (product.rows_kind == kTransposedWindowRows) divide_into_phases(p);
  const Tile tile = choose_tile(p, tuning);
  choose_split(p, tile.count(p), tuning);

  Dispatch multiply{
      Shader::product,    quantized,
      finish.options,     {finish.result, product.a, product.b.operand, finish.residual},
      parameter_bytes(p), tile.count(p) * p.splits};
  Dispatch add_up = multiply;
  const int64_t result_quads = int64_t{p.batches} * p.rows * divide_up(p.columns, 4);
  if (p.splits > 1) {
    multiply.operands[0] = add_up.operands[1] = builder.temporary(4 * result_quads * p.splits);
    // product_sum.comp applies the epilogue. Clearing its options here lets more layers share this
    // pipeline.
    multiply.operands[3] = {};
    std::ranges::fill(multiply.options, 0);
  }
  multiply.options.insert(
      multiply.options.end(),
      {tile.thread_rows, tile.column_threads, flag(tuning.shared_tiles), product.rows_kind,
       flag(p.depth % 4 == 0), flag(p.b_pitch % 4 == 0), flag(p.splits > 1)});
  builder.dispatch(std::move(multiply));

  std::string name = fmt::format("{}x{}", tile.rows(), tile.columns());
  if (p.splits > 1) {
    add_up.shader = Shader::product_sum;
    add_up.groups = groups_for(result_quads);
    builder.dispatch(std::move(add_up));
    name += fmt::format(" split {}", p.splits);
  }
  return name + epilogue.suffix;
}

}  // namespace ferrule::vulkan
