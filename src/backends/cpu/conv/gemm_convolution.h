#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/conv/layer.h"
#include "backends/cpu/gemm/packed_filter.h"
#include "kernels/elementwise/convert.h"

namespace ferrule::cpu {

/// A rectangle of the output of one image. It is one row, or whole rows, so its pixels are
/// consecutive.
struct Region {
  size_t image = 0;
  IndexRange rows;
  IndexRange columns;

  size_t pixels() const noexcept { return rows.size() * columns.size(); }
};

/// A layer as a matrix product, one region and one panel of channels at a time. The caller chooses
/// the regions, and where the results go.
///
/// The GEMM reads a float image where it lies. One that needs padding, widening, gating or
/// interleaving is first staged in scratch, once for all the panels.
class GemmConvolution {
 public:
  GemmConvolution(StepBuilder& builder, Layer layer);

  /// A copy for the shapes of a call, which shares the packed weights.
  GemmConvolution bound(const Shapes& shapes) const;
  /// For a convolution whose geometry is not that of its node. Call it before reserve().
  void set_geometry(const Geometry& geometry) noexcept { layer_.geometry = geometry; }

  const Layer& layer() const noexcept { return layer_; }
  const std::vector<Panel>& panels() const noexcept { return filter_->panels; }
  /// A float layer's biases for the panel, and then its weights as [tap][input channel][column].
  const float* float_panel(const Panel& panel) const noexcept {
    return reinterpret_cast<const float*>(filter_->data.data() + panel.offset);
  }
  size_t packed_bytes() const noexcept { return filter_->data.size; }
  /// The bytes that the GEMM reads of each input pixel.
  size_t row_pixel_bytes() const noexcept { return layer_.geometry.input_channels * value_bytes_; }
  /// A rough cost of the whole layer.
  double cycles() const noexcept;
  /// The name in a profile, such as "conv3x3-f32 tile 6x16 + swish".
  std::string name() const;

  /// Reserves scratch for regions up to this size. Call it once, before any of the methods below.
  void reserve(ScratchLayout& scratch, size_t rows, size_t columns);

  /// Makes an 8-bit layer store its results as floats, less their zero point.
  void store_floats() noexcept { stores_floats_ = true; }

  /// The pixels of the whole output that `region` holds.
  IndexRange pixels_of(const Region& region) const noexcept;
  /// Makes the rows of `region` ready in `scratch`. The layer's input is the step's first input.
  void load(const StepContext& context, const Region& region, std::byte* scratch) const noexcept;
  /// In place of load(), for a pointwise float layer whose input for `region` is at `pixels`.
  void point_at(const std::byte* pixels, const Region& region, std::byte* scratch) const noexcept;
  /// Computes `panel` for the region that was loaded, into `output`, whose stride is in bytes. The
  /// layer's chain is left to the caller. An int16 layer gives whole vectors of its int32 sums.
  void multiply(const StepContext& context, const Region& region, const std::byte* scratch,
                const Panel& panel, std::byte* output, size_t output_stride) const noexcept;
  /// Computes some neighbouring panels into the step's output, and applies the chain.
  void finish(const StepContext& context, const Region& region, const std::byte* scratch,
              IndexRange panel_numbers) const noexcept;

 private:
  void choose_widening(const StepBuilder& builder);
  kernels::GemmArgs gemm_args(const StepContext& context, const Region& region,
                              const std::byte* scratch, const Panel& panel, std::byte* output,
                              size_t output_stride) const noexcept;
  bool go_together(std::span<const Panel> panels) const noexcept;
  void stage_region(const StepContext& context, const Region& region,
                    std::byte* scratch) const noexcept;
  void stage_gated(const StepContext& context, size_t image, const std::byte* from, size_t pixels,
                   std::byte* to, std::byte* scratch) const noexcept;
  void stage_channels_first(const StepContext& context, size_t image, ptrdiff_t y,
                            IndexRange columns, std::byte* to) const noexcept;
  void convert(const std::byte* from, size_t pixels, std::byte* to) const noexcept;

  Layer layer_;
  size_t lanes_;
  FilterFormat format_;
  std::shared_ptr<const PackedFilter> filter_;
  /// The size of a value in the GEMM's rows.
  size_t value_bytes_;
  bool stages_ = false;
  bool stores_floats_ = false;
  /// Null for floats and int16 values, which are copied.
  kernels::WidenFunction widen_ = nullptr;
  kernels::InterleaveFunction interleave_;
  kernels::ByteInput byte_format_;
  /// The value of every byte of a pixel in the padding.
  std::byte padding_{};

  /// From one row of the image that the GEMM reads to the next.
  size_t row_stride_ = 0;
  /// For each group, the offset of each segment.
  std::vector<size_t> segment_offsets_;
  size_t pointers_at_ = 0;
  size_t staged_at_ = 0;
  size_t gated_at_ = 0;
};

}  // namespace ferrule::cpu
