#include "backends/cpu/conv/gemm_convolution.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/core/scaling.h"
#include "base/fail.h"

namespace ferrule::cpu {
namespace {

using kernels::RowFormat;

/// Whether the taps of one row of a window are one run of memory.
bool has_dense_rows(const Layer& layer) {
  return layer.groups == 1 && layer.geometry.x.dilation == 1;
}

bool has_few_columns(const Layer& layer, const FilterFormat& format) {
  const Geometry& geometry = layer.geometry;
  const size_t segment_length =
      geometry.taps() * geometry.input_channels / layer.groups / format.segments;
  const size_t columns = geometry.output_channels / layer.groups;
  // A sum along the lanes costs about as much as four more vectors.
  const size_t loads = format.segments * divide_up(segment_length, format.lanes) + 4;
  return 8 * columns <= 3 * format.lanes &&
         (segment_length >= 2 * format.lanes ||
          2 * columns * loads <= format.segments * segment_length);
}

FilterFormat choose_format(const StepBuilder& builder, const Layer& layer) {
  const auto& integers = builder.kernels<kernels::IntegerGemmKernels>();
  const Geometry& geometry = layer.geometry;
  FilterFormat format{
      .method = &builder.kernels<kernels::FloatGemmKernels>().f32,
      .lanes = builder.lanes(),
      .groups = layer.groups,
      .segments = has_dense_rows(layer) ? static_cast<size_t>(geometry.y.kernel) : geometry.taps(),
      .one_row = builder.packs_for_one_row(geometry.output_pixels()),
      .isa = builder.isa()};
  const TensorInfo& weights = builder.info(layer.node->inputs[1]);
  if (is_bytes(weights)) {
    const bool fits_int8 = byte_input(weights).zero_point == 128;
    const bool suits = geometry.element_bytes == 1 && builder.packs_bytes(format.one_row);
    format.method = fits_int8 && suits ? &integers.i8 : &integers.i16;
  } else if (weights.dtype == DType::int16) {
    format.method = &integers.i16;
  } else if (has_few_columns(layer, format)) {
    format.method = &builder.kernels<kernels::FloatGemmKernels>().by_column;
    format.lanes = 1;
  } else if (format.one_row || (builder.sizes_vary() && layer.node->op.is<ops::FullyConnected>())) {
    // One row reads each weight once, so memory sets its speed.
    format.may_narrow = true;
  }
  return format;
}

size_t value_size(RowFormat format) {
  if (format == RowFormat::float32) return sizeof(float);
  return format == RowFormat::int16 ? sizeof(int16_t) : 1;
}

}  // namespace

GemmConvolution::GemmConvolution(StepBuilder& builder, Layer layer)
    : layer_(std::move(layer)),
      lanes_(builder.lanes()),
      format_(choose_format(builder, layer_)),
      value_bytes_(value_size(format_.method->row_format)),
      interleave_(builder.kernels<kernels::ConvertKernels>().interleave_f32) {
  const Graph& graph = builder.graph();
  // Another input shape can change each part of the layout, so all are in the cache's key.
  const std::string layout =
      fmt::format("{} of {} in {}x{}", format_.one_row ? "gemv" : "gemm", layer_.groups,
                  format_.lanes, format_.method->weight_bytes);
  filter_ =
      builder.weights().get<PackedFilter>(graph, *layer_.node, layout, [&](WeightMemory& memory) {
        return pack_filter(graph, *layer_.node, format_, layer_.stage, memory);
      });
  layer_.stage.scaling = filter_->scaling;

  if (layer_.geometry.element_bytes == 1) choose_widening(builder);
}

GemmConvolution GemmConvolution::bound(const Shapes& shapes) const {
  GemmConvolution convolution = *this;
  convolution.layer_ = layer_.bound(shapes);
  return convolution;
}

void GemmConvolution::choose_widening(const StepBuilder& builder) {
  const RowFormat rows = format_.method->row_format;
  byte_format_ = byte_input(builder.info(layer_.node->inputs[0]));
  if (rows == RowFormat::int16) {
    widen_ = builder.kernels<kernels::ConvertKernels>().widen_to_i16;
    return;
  }
  const uint8_t to_signed = rows == RowFormat::int8 ? 0x80 : 0;
  byte_format_.flip ^= to_signed;
  padding_ = static_cast<std::byte>(byte_format_.zero_point ^ to_signed);
  if (byte_format_.flip != 0) widen_ = builder.kernels<kernels::ConvertKernels>().flip_bytes;
}

double GemmConvolution::cycles() const noexcept {
  const Geometry& geometry = layer_.geometry;
  const auto lanes = static_cast<double>(lanes_);
  const double per_cycle = lanes * static_cast<double>(format_.method->group) *
                           (geometry.output_pixels() == 1 ? 0.5 : 2);
  const double per_output =
      layer_.chain.cycles_per_vector() + (geometry.element_bytes == 1 ? 4 : 1);
  return layer_.macs() / per_cycle +
         static_cast<double>(geometry.output_pixels() * geometry.output_channels) / lanes *
             per_output;
}

std::string GemmConvolution::name() const {
  const kernels::GemmTile& tile = panels().front().tile;
  const size_t bits = 8 * layer_.geometry.element_bytes;
  return fmt::format("conv{}x{}-{} tile {}x{}{}", layer_.geometry.y.kernel,
                     layer_.geometry.x.kernel, bits == 32 ? "f32" : fmt::format("q{}", bits),
                     tile.rows, tile.vectors * format_.lanes, layer_.suffix());
}

void GemmConvolution::reserve(ScratchLayout& scratch, size_t rows, size_t columns) {
  const Geometry& geometry = layer_.geometry;
  stages_ = widen_ != nullptr || layer_.gate || layer_.is_channels_first || is_padded(geometry.y) ||
            is_padded(geometry.x);
  const ptrdiff_t width =
      stages_ ? reach(geometry.x, static_cast<ptrdiff_t>(columns)) : geometry.x.input;
  row_stride_ = static_cast<size_t>(width) * row_pixel_bytes();
  pointers_at_ = scratch.reserve(rows * columns * sizeof(std::byte*));
  if (stages_) {
    const auto height = static_cast<size_t>(reach(geometry.y, static_cast<ptrdiff_t>(rows)));
    staged_at_ = scratch.reserve(height * row_stride_);
  }
  if (layer_.gate && widen_ != nullptr)
    gated_at_ = scratch.reserve(columns * geometry.input_channels);

  const ptrdiff_t across = has_dense_rows(layer_) ? 1 : geometry.x.kernel;
  for (size_t group = 0; group < layer_.groups; ++group) {
    for (ptrdiff_t y = 0; y < geometry.y.kernel; ++y) {
      for (ptrdiff_t x = 0; x < across; ++x) {
        segment_offsets_.push_back(static_cast<size_t>(y * geometry.y.dilation) * row_stride_ +
                                   static_cast<size_t>(x * geometry.x.dilation) *
                                       row_pixel_bytes() +
                                   group * (row_pixel_bytes() / layer_.groups));
      }
    }
  }
}

IndexRange GemmConvolution::pixels_of(const Region& region) const noexcept {
  const Geometry& geometry = layer_.geometry;
  const size_t row = region.image * geometry.output_height() + region.rows.begin;
  const size_t first = row * geometry.output_width() + region.columns.begin;
  return {first, first + region.pixels()};
}

void GemmConvolution::load(const StepContext& context, const Region& region,
                           std::byte* scratch) const noexcept {
  const Geometry& geometry = layer_.geometry;
  const std::byte* corner = scratch + staged_at_;
  if (stages_) {
    stage_region(context, region, scratch);
  } else {
    corner = geometry.input_image(context.inputs[0], region.image)
                 .at(static_cast<ptrdiff_t>(region.rows.begin) * geometry.y.stride,
                     static_cast<ptrdiff_t>(region.columns.begin) * geometry.x.stride);
  }
  point_at(corner, region, scratch);
}

void GemmConvolution::point_at(const std::byte* pixels, const Region& region,
                               std::byte* scratch) const noexcept {
  const Geometry& geometry = layer_.geometry;
  const size_t step_down = static_cast<size_t>(geometry.y.stride) * row_stride_;
  const size_t step_across = static_cast<size_t>(geometry.x.stride) * row_pixel_bytes();
  auto* pointer = reinterpret_cast<const std::byte**>(scratch + pointers_at_);
  const size_t width = region.columns.size();
  for (size_t y = 0; y < region.rows.size(); ++y) {
    const std::byte* const row = pixels + y * step_down;
#pragma GCC unroll 4
    for (size_t x = 0; x < width; ++x) *pointer++ = row + x * step_across;
  }
}

/// Writes in the order of memory, since widening spills past the end of what it was asked for.
void GemmConvolution::stage_region(const StepContext& context, const Region& region,
                                   std::byte* scratch) const noexcept {
  const Geometry& geometry = layer_.geometry;
  const auto image = geometry.input_image(context.inputs[0], region.image);
  const ptrdiff_t top =
      static_cast<ptrdiff_t>(region.rows.begin) * geometry.y.stride - geometry.y.pad;
  const ptrdiff_t bottom = top + reach(geometry.y, static_cast<ptrdiff_t>(region.rows.size()));
  const IndexRange inside = inputs_of(geometry.x, region.columns);
  const auto left_bytes =
      static_cast<size_t>(restrict_axis(geometry.x, inside, region.columns).pad) *
      row_pixel_bytes();
  const size_t inside_end = left_bytes + inside.size() * row_pixel_bytes();
  const auto pad = [&](std::byte* from, size_t count) { std::fill_n(from, count, padding_); };

  std::byte* row = scratch + staged_at_;
  for (ptrdiff_t y = top; y < bottom; ++y, row += row_stride_) {
    if (y < 0 || y >= geometry.y.input || inside.size() == 0) {
      pad(row, row_stride_);
      continue;
    }
    if (geometry.y.kernel == 1 && (y - top) % geometry.y.stride != 0) continue;
    const std::byte* from = image.at(y, static_cast<ptrdiff_t>(inside.begin));
    pad(row, left_bytes);
    if (layer_.gate) {
      stage_gated(context, region.image, from, inside.size(), row, scratch);
    } else if (layer_.is_channels_first) {
      stage_channels_first(context, region.image, y, inside, row + left_bytes);
    } else {
      convert(from, inside.size(), row + left_bytes);
    }
    pad(row + inside_end, row_stride_ - inside_end);
  }
}

void GemmConvolution::stage_gated(const StepContext& context, size_t image, const std::byte* from,
                                  size_t pixels, std::byte* to, std::byte* scratch) const noexcept {
  const Layer::Gate& gate = *layer_.gate;
  const size_t channels = layer_.geometry.input_channels;
  const size_t pixel_bytes = channels * layer_.geometry.element_bytes;
  const kernels::BinaryOperand values{from, pixel_bytes};
  const kernels::BinaryOperand factors{context.inputs[gate.input] + image * pixel_bytes};
  std::byte* const product = widen_ != nullptr ? scratch + gated_at_ : to;
  gate.multiply({gate.gate_is_left ? factors : values, gate.gate_is_left ? values : factors,
                 product, pixel_bytes, pixels, channels});
  if (widen_ != nullptr) convert(product, pixels, to);
}

void GemmConvolution::stage_channels_first(const StepContext& context, size_t image, ptrdiff_t y,
                                           IndexRange columns, std::byte* to) const noexcept {
  const Geometry& geometry = layer_.geometry;
  const auto plane = static_cast<size_t>(geometry.y.input * geometry.x.input);
  const auto* first =
      reinterpret_cast<const float*>(context.inputs[0]) + image * geometry.input_channels * plane;
  interleave_(first + y * geometry.x.input + columns.begin, plane, geometry.input_channels,
              columns.size(), reinterpret_cast<float*>(to));
}

void GemmConvolution::convert(const std::byte* from, size_t pixels, std::byte* to) const noexcept {
  const size_t count = pixels * layer_.geometry.input_channels;
  if (widen_ != nullptr) {
    widen_({.input = from, .output = to, .rows = 1, .count = count, .byte_format = byte_format_});
  } else {
    std::memcpy(to, from, count * value_bytes_);
  }
}

kernels::GemmArgs GemmConvolution::gemm_args(const StepContext& context, const Region& region,
                                             const std::byte* scratch, const Panel& panel,
                                             std::byte* output,
                                             size_t output_stride) const noexcept {
  kernels::GemmArgs args{.rows = reinterpret_cast<const std::byte* const*>(scratch + pointers_at_),
                         .row_count = region.pixels(),
                         .segment_offsets = &segment_offsets_[panel.group * format_.segments],
                         .segment_count = format_.segments,
                         .segment_bytes = filter_->segment_length * value_bytes_,
                         .panel = filter_->data.data() + panel.offset,
                         .columns = panel.columns.size(),
                         .output = output,
                         .output_stride = output_stride,
                         .stage = layer_.stage,
                         .stores_floats = stores_floats_,
                         .stores_sums = layer_.geometry.element_bytes == sizeof(int16_t)};
  if (layer_.residual && panel.columns.begin < layer_.residual->channels) {
    args.residual_stride = layer_.residual->channels * sizeof(float);
    args.residual = context.inputs[layer_.residual->input] +
                    pixels_of(region).begin * args.residual_stride +
                    panel.columns.begin * sizeof(float);
    args.residual_columns = layer_.residual->channels - panel.columns.begin;
  }
  return args;
}

void GemmConvolution::multiply(const StepContext& context, const Region& region,
                               const std::byte* scratch, const Panel& panel, std::byte* output,
                               size_t output_stride) const noexcept {
  panel.tile.run(gemm_args(context, region, scratch, panel, output, output_stride));
}

/// Whether the first of `panels` and those after it suit GemmTile::run_together.
bool GemmConvolution::go_together(std::span<const Panel> panels) const noexcept {
  constexpr size_t kCount = kernels::GemmTile::kPanelsTogether;
  const auto is_like_first = [&](const Panel& panel) {
    return panel.group == panels[0].group &&
           panel.columns.size() == panels[0].tile.vectors * lanes_;
  };
  return panels[0].tile.run_together != nullptr && panels.size() >= kCount &&
         std::ranges::all_of(panels.first(kCount), is_like_first);
}

void GemmConvolution::finish(const StepContext& context, const Region& region,
                             const std::byte* scratch, IndexRange panel_numbers) const noexcept {
  const auto chosen = std::span(panels()).subspan(panel_numbers.begin, panel_numbers.size());
  const size_t element_bytes = layer_.geometry.element_bytes;
  const size_t stride = layer_.geometry.output_channels * element_bytes;
  const IndexRange pixels = pixels_of(region);
  std::byte* const output = context.outputs[0] + pixels.begin * stride;
  for (auto rest = chosen; !rest.empty();) {
    const Panel& panel = rest.front();
    kernels::GemmArgs args = gemm_args(context, region, scratch, panel,
                                       output + panel.columns.begin * element_bytes, stride);
    const bool together = args.row_count == 1 && go_together(rest);
    if (together) args.panel_stride = rest[1].offset - panel.offset;
    (together ? panel.tile.run_together : panel.tile.run)(args);
    rest = rest.subspan(together ? kernels::GemmTile::kPanelsTogether : 1);
  }
  const IndexRange channels{chosen.front().columns.begin, chosen.back().columns.end};
  layer_.chain.apply(context, {output + channels.begin * element_bytes, stride, pixels, channels});
}

}  // namespace ferrule::cpu
