#include "backends/cpu/gemm/matrix_product.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "ops/linear/matmul.h"
#include "ops/movement/common.h"
#include "ops/movement/repeat.h"
#include "ops/movement/reshape.h"

namespace ferrule::cpu {
namespace {

using ops::movement::copy_strided;
using ops::movement::CopyAxis;

/// Copies `count` runs of kBytes. A constant size spares each of them a call.
template <size_t kBytes>
void copy_runs(std::byte* to, const std::byte* from, size_t count, size_t from_stride) noexcept {
  for (size_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, from + i * from_stride, kBytes);
}

void claim_repeat(StepBuilder& builder, Step& step, MatrixOperand& operand) {
  const NodeId reshape = builder.private_producer(operand.stored);
  if (builder.as<ops::Reshape>(reshape) == nullptr || builder.dims(operand.result).rank() != 4 ||
      (operand.axes.size() > 1 && operand.axes[1] != 1)) {
    return;
  }
  const NodeId broadcast = builder.private_producer(builder.node(reshape).inputs[0]);
  if (builder.as<ops::BroadcastTo>(broadcast) == nullptr) return;
  const TensorId shared = builder.node(broadcast).inputs[0];
  const Dims own = builder.dims(shared);
  const Dims wide = builder.dims(builder.node(broadcast).outputs[0]);
  if (own.rank() != 5 || wide.rank() != 5 || own[2] != 1 || !wide[2].is_constant() ||
      wide[2] == 1 || wide != Dims{own[0], own[1], wide[2], own[3], own[4]} ||
      builder.dims(operand.stored) != Dims{own[0], own[1] * wide[2], own[3], own[4]}) {
    return;
  }
  builder.claim(step, reshape);
  operand.repeats = builder.info(builder.claim(step, broadcast)).shape[2];
  operand.stored = shared;
}

/// The GEMM stores its integer sums in whole vectors, which could pass the end of a row.
void store_exact_columns(const kernels::GemmTile& tile, const kernels::GemmArgs& args) noexcept {
  // Only a tile of one row is wider than this.
  constexpr size_t kWidest = 64;
  std::array<int32_t, MatrixProduct::kBlockRows * kWidest> sums;
  kernels::GemmArgs staged = args;
  staged.output = reinterpret_cast<std::byte*>(sums.data());
  staged.output_stride = kWidest * sizeof(int32_t);
  tile.run(staged);
  for (size_t row = 0; row < args.row_count; ++row) {
    std::memcpy(args.output + row * args.output_stride, &sums[row * kWidest],
                args.columns * sizeof(int32_t));
  }
}

}  // namespace

size_t Matrices::batch_count() const noexcept {
  size_t total = 1;
  for (const int64_t dimension : batches) total *= static_cast<size_t>(dimension);
  return total;
}

size_t Matrices::offset(size_t batch, size_t vector) const noexcept {
  size_t at = vector * static_cast<size_t>(vector_stride);
  for (int axis = batches.rank(); axis-- > 0; batch /= static_cast<size_t>(batches[axis])) {
    at += batch % static_cast<size_t>(batches[axis]) * static_cast<size_t>(batch_strides[axis]);
  }
  return at;
}

Matrices MatrixOperand::bound(const Shapes& shapes) const {
  const Shape shape = shapes[seen];
  Index stored_strides = shapes[stored].strides();
  if (repeats > 1) stored_strides = {stored_strides[0], stored_strides[1], stored_strides[3], 1};
  const auto stride = [&](int axis) { return stored_strides[axes.empty() ? axis : axes[axis]]; };
  const int vectors = shape.rank() - (has_rows ? 2 : 1);
  const int depth = shape.rank() - (has_rows ? 1 : 2);
  Matrices matrices{.count = static_cast<size_t>(shape[vectors]),
                    .depth = static_cast<size_t>(shape[depth]),
                    .vector_stride = stride(vectors),
                    .depth_stride = shape[depth] == 1 ? 1 : stride(depth)};
  const Shape batched = shapes[result];
  for (int axis = 0; axis < batched.rank() - 2; ++axis) {
    const int own = axis + shape.rank() - batched.rank();
    const int64_t shared = own == 1 ? repeats : 1;
    matrices.batches.push_back(batched[axis] / shared);
    matrices.batch_strides.push_back(own < 0 || shape[own] == 1 ? 0 : stride(own));
    if (shared == 1) continue;
    matrices.batches.push_back(shared);
    matrices.batch_strides.push_back(0);
  }
  return matrices;
}

MatrixOperand claim_operand(StepBuilder& builder, Step& step, NodeId id, size_t side,
                            TensorId source) {
  const Node& node = builder.node(id);
  if (source == TensorId::none) source = node.inputs[side];
  const auto& op = node.op.get<ops::BatchMatMul>();
  const NodeId producer = builder.private_producer(source);
  MatrixOperand operand{.stored = source,
                        .seen = source,
                        .result = node.outputs[0],
                        .axes = permutation_of(builder, producer),
                        .has_rows = side == 0 ? !op.transpose_left : op.transpose_right};
  if (!operand.axes.empty()) {
    builder.claim(step, producer);
    operand.stored = builder.node(producer).inputs[0];
  }
  claim_repeat(builder, step, operand);
  return operand;
}

MatrixOperand claim_result(StepBuilder& builder, Step& step, NodeId id) {
  const TensorId result = builder.claim(step, id);
  MatrixOperand operand{.stored = result, .seen = result, .result = result};
  const NodeId reader = builder.sole_reader(result);
  const std::vector<int> axes = permutation_of(builder, reader);
  if (!axes.empty() && axes.back() == std::ssize(axes) - 1) {
    operand.stored = builder.claim(step, reader);
    operand.axes.resize(axes.size());
    for (int axis = 0; axis < std::ssize(axes); ++axis) operand.axes[axes[axis]] = axis;
  }
  return operand;
}

MatrixProduct::MatrixProduct(const kernels::GemmMethod& method, size_t lanes, const Matrices& left,
                             const Matrices& right, std::vector<std::byte> header,
                             size_t block_bytes, ScratchLayout& scratch)
    : left_(left),
      right_(right),
      dtype_(method.row_format == kernels::RowFormat::float32 ? DType::float32 : DType::int16),
      lanes_(lanes),
      group_(method.group),
      row_bytes_(round_up(left.depth, group_) * dtype_size(dtype_)),
      header_(std::move(header)),
      panels_(choose_panels(method, lanes, 1, right.count, left.count == 1)) {
  size_t used = 0;
  size_t largest = 0;
  for (size_t i = 0; i < panels_.size(); ++i) {
    const size_t bytes =
        round_up(panels_[i].tile.vectors * (header_.size() + lanes * row_bytes_), kAlignment);
    if (i == 0 || used + bytes > block_bytes) {
      blocks_.push_back({i, i});
      used = 0;
    }
    ++blocks_.back().end;
    panels_[i].offset = std::exchange(used, used + bytes);
    largest = std::max(largest, used);
  }
  packed_at_ = scratch.reserve(largest);
  if (left.depth_stride != 1) staged_at_ = scratch.reserve(kBlockRows * row_bytes_);
}

IndexRange MatrixProduct::columns_of(size_t block) const noexcept {
  return {panels_[blocks_[block].begin].columns.begin, panels_[blocks_[block].end - 1].columns.end};
}

std::string MatrixProduct::tile_name() const {
  return fmt::format("{}x{}", panels_.front().tile.rows, panels_.front().tile.vectors * lanes_);
}

double MatrixProduct::cycles() const noexcept {
  constexpr double kRowsForPacking = 8;
  const size_t vectors = left_.batch_count() * divide_up(right_.count, lanes_);
  return static_cast<double>(vectors) * (static_cast<double>(left_.count) + kRowsForPacking) *
         (static_cast<double>(left_.depth) / static_cast<double>(2 * group_) + 2);
}

void MatrixProduct::pack(const std::byte* right, size_t batch, size_t block,
                         std::byte* scratch) const noexcept {
  for (size_t i = blocks_[block].begin; i < blocks_[block].end; ++i) {
    const Panel& panel = panels_[i];
    std::byte* to = scratch + packed_at_ + panel.offset;
    for (size_t v = 0; v < panel.tile.vectors; ++v) to = std::ranges::copy(header_, to).out;
    pack_panel(right + right_.offset(batch, panel.columns.begin) * dtype_size(dtype_), panel, to);
  }
}

void MatrixProduct::pack_panel(const std::byte* from, const Panel& panel,
                               std::byte* to) const noexcept {
  const size_t width = panel.tile.vectors * lanes_;
  const size_t size = dtype_size(dtype_);
  if (panel.columns.size() < width || right_.depth % group_ != 0) {
    std::memset(to, 0, width * row_bytes_);
  } else if (group_ == 1 && right_.vector_stride == 1 && width * size == kAlignment) {
    return copy_runs<kAlignment>(to, from, right_.depth,
                                 static_cast<size_t>(right_.depth_stride) * size);
  }
  // The values of a group are neighbours, so each place in it takes a copy of its own.
  const auto group = static_cast<int64_t>(group_);
  for (int64_t place = 0; place < group; ++place) {
    const std::array<CopyAxis, 2> loops = {
        CopyAxis{divide_up(static_cast<int64_t>(right_.depth) - place, group),
                 static_cast<int64_t>(width) * group, right_.depth_stride * group},
        CopyAxis{static_cast<int64_t>(panel.columns.size()), group, right_.vector_stride}};
    copy_strided(ops::movement::element_at(to, place, dtype_),
                 ops::movement::element_at(from, place * right_.depth_stride, dtype_), loops,
                 dtype_);
  }
}

size_t MatrixProduct::whole_panels(size_t count) const noexcept {
  const auto ends_before = [count](const Panel& panel) { return panel.columns.end < count; };
  return std::ranges::partition_point(panels_, ends_before)->columns.end;
}

void MatrixProduct::multiply(const std::byte* left, size_t batch, IndexRange rows, size_t block,
                             kernels::GemmArgs args, std::byte* scratch) const noexcept {
  const size_t size = dtype_size(dtype_);
  const std::byte* first = left + left_.offset(batch, rows.begin) * size;
  size_t stride =
      args.segment_bytes > 0 ? args.segment_bytes : static_cast<size_t>(left_.vector_stride) * size;
  if (left_.depth_stride != 1) {
    const std::array<CopyAxis, 2> loops = {
        CopyAxis{static_cast<int64_t>(rows.size()), static_cast<int64_t>(row_bytes_ / size),
                 left_.vector_stride},
        CopyAxis{static_cast<int64_t>(left_.depth), 1, left_.depth_stride}};
    copy_strided(scratch + staged_at_, first, loops, dtype_);
    first = scratch + staged_at_;
    stride = row_bytes_;
  }
  std::array<const std::byte*, kBlockRows> pointers;
  for (size_t r = 0; r < rows.size(); ++r) pointers[r] = first + r * stride;

  static constexpr size_t kOnlySegment = 0;
  args.rows = pointers.data();
  args.row_count = rows.size();
  args.segment_offsets = &kOnlySegment;
  args.segment_count = 1;
  args.has_next_panel = false;
  if (args.segment_bytes == 0) args.segment_bytes = row_bytes_;
  const size_t columns = args.columns > 0 ? args.columns : right_.count;
  std::byte* const output = args.output;
  const size_t output_size = dtype_ == DType::float32 || args.stores_sums ? sizeof(float) : 1;
  for (size_t i = blocks_[block].begin;
       i < blocks_[block].end && panels_[i].columns.begin < columns; ++i) {
    args.panel = scratch + packed_at_ + panels_[i].offset;
    args.columns = panels_[i].columns.size();
    args.output = output + panels_[i].columns.begin * output_size;
    args.stores_sums ? store_exact_columns(panels_[i].tile, args) : panels_[i].tile.run(args);
  }
}

}  // namespace ferrule::cpu
