#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/gemm/packed_filter.h"
#include "backends/cpu/gemm/vector_quantizer.h"
#include "kernels/elementwise/convert.h"
#include "ops/quantization/dynamic_range.h"

namespace ferrule::cpu {

/// The constant matrices of several gates of a recurrent layer, one below another, so that one
/// product gives all their sums.
class GateMatrix {
 public:
  /// The most vectors in one call.
  static constexpr size_t kMostRows = 48;
  /// Sequences of a batch that share a pass over the weights.
  static constexpr size_t kMostSequences = 6;

  /// `matrices` are inputs of `node`, of one shape, in float32 or 8 bits. `range` says how floats
  /// are quantized for 8-bit matrices. `rows` selects the same rows of each matrix.
  GateMatrix(StepBuilder& builder, const Node& node, std::span<const TensorId> matrices,
             ops::InputRange range, bool one_row, ScratchLayout& scratch,
             std::optional<IndexRange> rows = {});

  size_t packed_bytes() const noexcept { return weights_->filter.data.size; }
  size_t columns() const noexcept { return columns_; }
  /// From one vector's sums to the next one's, in floats or int32s.
  size_t stride() const noexcept { return stride_; }

  /// sums = addends + matrix * vector, for each vector. An `addend_stride` of 0 uses the same
  /// addends for all. A caller that is not itself a task may pass `helpers`, whose workers then
  /// share a large product.
  void multiply_add(std::span<const std::byte* const> vectors, const float* addends,
                    size_t addend_stride, float* sums, std::byte* scratch,
                    Scheduler* helpers) const noexcept;
  /// For 8-bit matrices: the plain sums of (vector - zero_point) * matrix.
  void multiply(const int8_t* vector, int32_t zero_point, int32_t* sums,
                std::byte* scratch) const noexcept;

 private:
  struct Weights {
    PackedFilter filter;
    /// For 8-bit matrices, one per sum.
    AlignedBuffer scales;
    AlignedBuffer zero_points;
  };

  void widen(const std::byte* vector, int32_t zero_point, std::byte* to) const noexcept;
  void run_panels(const kernels::GemmArgs& args, Scheduler* helpers) const noexcept;
  void run_panel(kernels::GemmArgs args, const Panel& panel) const noexcept;

  VectorQuantizer quantizer_;
  kernels::WidenFunction widen_;
  kernels::ScaleSumsFunction scale_sums_;
  ops::InputRange range_;
  bool is_float_;
  size_t depth_;
  size_t columns_ = 0;
  size_t stride_ = 0;
  size_t tasks_ = 1;
  std::shared_ptr<const Weights> weights_;
  size_t wide_row_bytes_ = 0;
  size_t stored_at_ = 0;
  size_t widened_at_ = 0;
};

}  // namespace ferrule::cpu
