// Products of matrices that are both computed while the model runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/core/step_builder.h"
#include "backends/cpu/gemm/packed_filter.h"

namespace ferrule::cpu {

/// A batch of matrices inside a tensor, as `count` vectors of `depth` values each: the rows of a
/// left operand or of a result, and the columns of a right operand. Strides count elements.
struct Matrices {
  /// The result's batch dimensions, and the stride along each: 0 where these matrices are
  /// broadcast.
  Index batches;
  Index batch_strides;
  size_t count = 0;
  size_t depth = 0;
  int64_t vector_stride = 0;
  int64_t depth_stride = 0;

  size_t batch_count() const noexcept;
  size_t offset(size_t batch, size_t vector) const noexcept;
};

/// An operand or the result of a BatchMatMul node, perhaps behind a fused Transpose node.
struct MatrixOperand {
  /// The tensor that the step reads or writes.
  TensorId stored = TensorId::none;
  /// The tensor that the BatchMatMul node sees, and the node's result.
  TensorId seen = TensorId::none;
  TensorId result = TensorId::none;
  /// For each axis of `seen`, that of `stored`. Empty when they are the same tensor.
  std::vector<int> axes;
  /// Whether the vectors lie along the last axis of `seen`.
  bool has_rows = true;
  /// If more than 1, `stored` is [B, G, 1, T, D], and stands for [B, G * repeats, T, D]: that is
  /// how exporters spell heads that share their keys and values.
  int64_t repeats = 1;

  Matrices bound(const Shapes& shapes) const;
};

/// Operand `side` of the BatchMatMul node `id`. A Transpose node and a repeat of heads that only
/// feed it are fused into `step`. If the caller has fused a node that keeps the operand's shape,
/// `source` is that node's input.
MatrixOperand claim_operand(StepBuilder& builder, Step& step, NodeId id, size_t side,
                            TensorId source = TensorId::none);
/// Adds the BatchMatMul node `id` to `step`, and returns its result. A Transpose node that alone
/// reads the result and keeps its last axis is fused too.
MatrixOperand claim_result(StepBuilder& builder, Step& step, NodeId id);

/// Multiplies some rows by some columns, which are first packed for the GEMM in a worker's scratch.
/// The values are floats, or int16 with their zero points taken off.
class MatrixProduct {
 public:
  /// Enough to pay for the pass over the packed columns, and a multiple of every tile's height.
  static constexpr size_t kBlockRows = 48;

  /// `header` is what the method needs for each vector of columns. At most `block_bytes` of columns
  /// are packed at a time, unless one panel is larger.
  MatrixProduct(const kernels::GemmMethod& method, size_t lanes, const Matrices& left,
                const Matrices& right, std::vector<std::byte> header, size_t block_bytes,
                ScratchLayout& scratch);

  size_t column_blocks() const noexcept { return blocks_.size(); }
  IndexRange columns_of(size_t block) const noexcept;
  /// The GEMM tile's rows and columns, such as "6x16".
  std::string tile_name() const;
  /// A rough cost of all the batches.
  double cycles() const noexcept;

  void pack(const std::byte* right, size_t batch, size_t block, std::byte* scratch) const noexcept;
  /// Multiplies at most kBlockRows rows by the block that was packed. `args` gives the output's
  /// first row, from its first column, and the stage. It may also give fewer `columns` to compute;
  /// or, as `segment_bytes`, the length of dense rows that meet only the start of the columns.
  void multiply(const std::byte* left, size_t batch, IndexRange rows, size_t block,
                kernels::GemmArgs args, std::byte* scratch) const noexcept;
  /// The nearest number of columns, no less than `count`, at which multiply() can stop.
  size_t whole_panels(size_t count) const noexcept;

 private:
  void pack_panel(const std::byte* from, const Panel& panel, std::byte* to) const noexcept;

  Matrices left_;
  Matrices right_;
  DType dtype_;
  size_t lanes_;
  size_t group_;
  /// The size of a row, padded to whole groups.
  size_t row_bytes_;
  std::vector<std::byte> header_;
  /// A panel's offset counts from the start of their block.
  std::vector<Panel> panels_;
  std::vector<IndexRange> blocks_;
  size_t packed_at_ = 0;
  size_t staged_at_ = 0;
};

}  // namespace ferrule::cpu
