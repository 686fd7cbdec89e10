#include "backends/vulkan/steps/gemm.h"

#include <algorithm>

#include "backends/vulkan/steps/reduction.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/spatial/transpose_conv.h"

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
Tile choose_tile(const Product& product, const Tuning& tuning) {
  const ProductParameters& p = product.parameters;
  Tile tile;
  const auto is_wasteful = [&] {
    return int64_t{round_up(p.columns, tile.columns())} * 3 > int64_t{p.columns} * 4;
  };
  while (product.has_fixed_columns && tile.column_threads > 4 && is_wasteful())
    tile.column_threads /= 2;
  if (!product.has_fixed_rows) return tile;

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
int choose_splits(const ProductParameters& p, int64_t tiles, const Tuning& tuning) {
  if (p.phases_y * p.phases_x > 1) return 1;
  const int64_t wanted =
      std::min({tuning.busy_groups / tiles, p.sum_quads / kLeastSplitQuads, kMostSplits});
  return std::max(narrow(wanted), divide_up(p.sum_quads, kMostTurns));
}

/// Adds the dispatches of a product, whole or in parts.
class Dispatcher {
 public:
  Dispatcher(StepBuilder& builder, const Product& product, const EpilogueArguments& finish,
             Tile tile)
      : builder_(builder), product_(product), finish_(finish), tile_(tile) {}

  /// One that is not `launched` is only compiled.
  void add_whole(bool launched) const {
    builder_.dispatch(multiplication(split(1), launched, /*is_split=*/false));
  }

  void add_parts(int splits, bool launched) const {
    const ProductParameters p = split(splits);
    const int64_t quads = launched ? int64_t{p.batches} * p.rows * divide_up(p.columns, 4) : 0;
    const Operand parts = builder_.temporary(std::max<int64_t>(4 * quads * p.splits, 1));
    Dispatch multiply = multiplication(p, launched, /*is_split=*/true);
    Dispatch add_up{{"product_sum", multiply.shader.quantized},
                    finish_.options,
                    multiply.operands,
                    multiply.parameters,
                    groups_for(quads),
                    p.splits};
    multiply.operands[0] = add_up.operands[1] = parts;
    // product_sum.comp applies the epilogue. Clearing it here lets more layers share this pipeline.
    multiply.operands[3] = {};
    std::fill_n(multiply.options.begin(), finish_.options.size(), 0);
    builder_.dispatch(std::move(multiply));
    builder_.dispatch(std::move(add_up));
  }

 private:
  ProductParameters split(int splits) const {
    ProductParameters p = product_.parameters;
    p.split_quads = round_up(divide_up(p.sum_quads, splits), kTileQuads);
    p.splits = divide_up(p.sum_quads, p.split_quads);
    return p;
  }

  Shader shader() const {
    const Features& features = builder_.features();
    const bool subgroups =
        features.subgroups && !builder_.tuning().shared_tiles && tile_.thread_rows == 4;
    return {.file = "product",
            .quantized = element_size(product_.a.format) == 1,
            .dot_products = product_.b.has_packed_quads,
            .halves = features.halves && !subgroups,
            .subgroups = subgroups};
  }

  Dispatch multiplication(const ProductParameters& p, bool launched, bool is_split) const {
    const Operand& c = product_.peaks.is_computed() ? product_.peaks : finish_.residual;
    Dispatch dispatch{shader(),
                      finish_.options,
                      {finish_.result, product_.a, product_.b.operand, c},
                      parameter_bytes(p),
                      launched ? tile_.count(p) * p.splits : 0,
                      int64_t{p.split_quads} * tile_.thread_rows};
    const bool is_b_aligned = p.b_pitch % 4 == 0 && product_.has_fixed_columns;
    dispatch.options.insert(
        dispatch.options.end(),
        {tile_.thread_rows, tile_.column_threads, flag(builder_.tuning().shared_tiles),
         product_.rows_kind, flag(p.depth % 4 == 0 && product_.has_fixed_depth), flag(is_b_aligned),
         flag(is_split), flag(product_.b.has_packed_quads && p.b_zero != 0)});
    return dispatch;
  }

  StepBuilder& builder_;
  const Product& product_;
  const EpilogueArguments& finish_;
  Tile tile_;
};

}  // namespace

void describe_packed(const FilterView& view, ProductParameters& parameters) {
  parameters.columns = narrow(view.columns.count);
  parameters.depth = narrow(view.depth.count);
  parameters.b_rows = narrow(view.taps.count * view.packed_depth());
  parameters.b_pitch = narrow(view.packed_columns());
  parameters.b_batch = view.batches.count > 1 ? narrow(view.packed_batch()) : 0;
  parameters.table_batch = view.groups() > 1 ? parameters.b_pitch / 4 : 0;
}

Refusal refuse_long_sums(const Candidate& candidate, Dim quads) {
  if (!guard_less(kMostTurns, quads)) return std::nullopt;
  const Dims result = candidate.graph.dims(candidate.node.outputs[0]);
  const Dim padded = result.product(0, result.rank() - 1) * (result.back() + 3);
  if (!candidate.node.op.is<ops::TransposeConv>() &&
      candidate.can_bind(padded * ceil_div(quads, kMostTurns) * 4)) {
    return std::nullopt;
  }
  return "its sums are too long for a shader's loops";
}

void quantize_rows(StepBuilder& builder, const Node& layer, Product& product, int64_t length,
                   int64_t results) {
  if (product.b.table_kind != kScaleTable) return;
  const Operand floats = product.a;
  Reduction peaks = row_reduction(kMaximum, floats.elements / length, length);
  peaks.of_magnitudes = true;
  peaks.varies = !builder.is_fixed(layer.inputs[0]);
  product.peaks = builder.temporary(floats.elements / length);
  dispatch_reduction(builder, peaks, product.peaks, floats);
  product.a = builder.temporary(floats.elements, kSignedByte);
  const UnaryParameters p{.count = narrow(floats.elements), .row_length = narrow(length)};
  builder.dispatch({{"quantize_rows"},
                    {},
                    {product.a, floats, product.peaks},
                    parameter_bytes(p),
                    groups_for(divide_up(p.count, 4)),
                    8});
  product.parameters.finish.row_results = narrow(results);
}

std::string dispatch_product(StepBuilder& builder, Product product, const Epilogue& epilogue) {
  ProductParameters& p = product.parameters;
  EpilogueArguments finish(builder, product.b, epilogue,
                           p.columns % 4 == 0 && product.has_fixed_columns);
  finish.parameters.row_results = p.finish.row_results;
  p.finish = finish.parameters;
  p.b_zero = product.b.zero;
  p.sum_quads = divide_up(p.b_rows, 4);
  p.phases_y = p.phases_x = 1;
  if (product.rows_kind == kTransposedWindowRows) divide_into_phases(p);
  const Tile tile = choose_tile(product, builder.tuning());
  const int splits = choose_splits(p, tile.count(p), builder.tuning());

  // Where the sizes vary, other calls may make the other choice.
  const bool may_split = !product.has_fixed_depth || divide_up(p.b_rows, 4) >= 2 * kLeastSplitQuads;
  const bool needs_both = !product.has_fixed_rows && may_split;
  const Dispatcher dispatcher(builder, product, finish, tile);
  if (splits == 1 || needs_both) dispatcher.add_whole(splits == 1);
  if (splits > 1 || needs_both) dispatcher.add_parts(splits, splits > 1);
  return fmt::format("{}x{}{}{}", tile.rows(), tile.columns(),
                     splits > 1 ? fmt::format(" split {}", splits) : "", epilogue.suffix);
}

}  // namespace ferrule::vulkan
