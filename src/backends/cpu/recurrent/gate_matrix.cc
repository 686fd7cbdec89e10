#include "backends/cpu/recurrent/gate_matrix.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "base/fail.h"

namespace ferrule::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kWeightBytesPerCycle = 24;

/// Joins `rows` of each matrix, one below another. Every 8-bit matrix is read as int8, because old
/// files label signed weights uint8.
Tensor stack(const Graph& graph, std::span<const TensorId> matrices, IndexRange rows) {
  const TensorInfo& each = graph.info(matrices.front());
  Tensor all(TensorInfo{each.dtype == DType::float32 ? DType::float32 : DType::int8,
                        {static_cast<int64_t>(rows.size() * matrices.size()), each.shape[1]}});
  const size_t row_bytes = static_cast<size_t>(each.shape[1]) * dtype_size(each.dtype);
  std::byte* to = all.mutable_bytes().data();
  for (const TensorId id : matrices) {
    const std::shared_ptr<const Tensor> matrix = graph.tensor(id).constant.load();
    const std::byte* const from = matrix->bytes().data();
    to = std::copy_n(from + rows.begin * row_bytes, rows.size() * row_bytes, to);
  }
  return all;
}

}  // namespace

GateMatrix::GateMatrix(StepBuilder& builder, const Node& node, std::span<const TensorId> matrices,
                       ops::InputRange range, bool one_row, ScratchLayout& scratch,
                       std::optional<IndexRange> rows)
    : quantizer_(builder.isa()),
      widen_(builder.kernels<kernels::ConvertKernels>().widen_to_i16),
      scale_sums_(builder.kernels<kernels::DynamicRangeKernels>().scale_sums),
      range_(range),
      is_float_(builder.info(matrices.front()).dtype == DType::float32),
      depth_(static_cast<size_t>(builder.info(matrices.front()).shape[1])) {
  const IndexRange picked =
      rows.value_or(IndexRange{0, static_cast<size_t>(builder.info(matrices.front()).shape[0])});
  columns_ = picked.size() * matrices.size();
  stride_ = round_up(columns_, builder.lanes());
  const auto& integers = builder.kernels<kernels::IntegerGemmKernels>();
  const FilterFormat format{.method = is_float_ ? &builder.kernels<kernels::FloatGemmKernels>().f32
                                      : integers.i8_widens && one_row ? &integers.i8
                                                                      : &integers.i16,
                            .lanes = builder.lanes(),
                            .one_row = one_row};
  Node key{.op = node.op, .inputs = {TensorId::none}, .outputs = node.outputs};
  key.inputs.insert(key.inputs.end(), matrices.begin(), matrices.end());
  const std::string layout =
      fmt::format("gates {} of rows {} to {}", one_row ? "gemv" : "gemm", picked.begin, picked.end);
  weights_ =
      builder.weights().get<Weights>(builder.graph(), key, layout, [&](WeightMemory& memory) {
        Weights weights{pack_matrix(stack(builder.graph(), matrices, picked), format, memory),
                        AlignedBuffer(columns_ * sizeof(float)),
                        AlignedBuffer(columns_ * sizeof(int32_t))};
        for (size_t i = 0; !is_float_ && i < columns_; ++i) {
          const Quantization& quantization = builder.info(matrices[i / picked.size()]).quantization;
          const auto row = static_cast<int64_t>(picked.begin + i % picked.size());
          weights.scales.as<float>()[i] = quantization.scale(row);
          weights.zero_points.as<int32_t>()[i] = quantization.zero_point(row);
        }
        return weights;
      });
  // One task per worker, so that a worker's part of the weights stays in its own cache from one
  // time step to the next.
  const double cycles = static_cast<double>(packed_bytes()) / kWeightBytesPerCycle;
  tasks_ = std::min({task_count(cycles, builder.workers()), weights_->filter.panels.size(),
                     static_cast<size_t>(builder.workers())});
  if (is_float_) return;
  wide_row_bytes_ = weights_->filter.segment_length * sizeof(int16_t);
  stored_at_ = scratch.reserve(depth_);
  widened_at_ = scratch.reserve(kMostRows * wide_row_bytes_);
}

void GateMatrix::multiply_add(std::span<const std::byte* const> vectors, const float* addends,
                              size_t addend_stride, float* sums, std::byte* scratch,
                              Scheduler* helpers) const noexcept {
  kernels::GemmArgs args{.rows = vectors.data(),
                         .row_count = vectors.size(),
                         .output = reinterpret_cast<std::byte*>(sums),
                         .stage = {.min = -kInfinity, .max = kInfinity}};
  if (is_float_) {
    args.residual = reinterpret_cast<const std::byte*>(addends);
    args.residual_stride = addend_stride * sizeof(float);
    return run_panels(args, helpers);
  }
  std::array<const std::byte*, kMostRows> rows;
  std::array<float, kMostRows> scales;
  std::array<int32_t, kMostRows> totals;
  for (size_t r = 0; r < vectors.size(); ++r) {
    const std::span values(reinterpret_cast<const float*>(vectors[r]), depth_);
    const ops::RowQuantization quantization =
        quantizer_.quantize(quantizer_.prepare(range_, values), values, scratch + stored_at_);
    std::byte* const row = scratch + widened_at_ + r * wide_row_bytes_;
    widen(scratch + stored_at_, quantization.zero_point, row);
    rows[r] = row;
    scales[r] = quantization.scale;
    const auto* const centred = reinterpret_cast<const int16_t*>(row);
    totals[r] = static_cast<int32_t>(std::reduce(centred, centred + depth_, int64_t{0}));
  }
  args.rows = rows.data();
  run_panels(args, helpers);
  for (size_t r = 0; r < vectors.size(); ++r) {
    auto* const row = reinterpret_cast<std::byte*>(sums + r * stride_);
    // The kernel takes origin * weight_sum off each sum, which here is the row's total times the
    // weights' zero point.
    scale_sums_({.sums = row,
                 .output = row,
                 .rows = 1,
                 .columns = columns_,
                 .weight_sums = weights_->zero_points.as<int32_t>(),
                 .weight_scales = weights_->scales.as<float>(),
                 .biases = addends + r * addend_stride,
                 .origin = totals[r],
                 .inner_scale = scales[r],
                 .min = -kInfinity,
                 .max = kInfinity});
  }
}

void GateMatrix::multiply(const int8_t* vector, int32_t zero_point, int32_t* sums,
                          std::byte* scratch) const noexcept {
  widen(reinterpret_cast<const std::byte*>(vector), zero_point, scratch + widened_at_);
  const std::byte* const row = scratch + widened_at_;
  run_panels({.rows = &row, .row_count = 1, .output = reinterpret_cast<std::byte*>(sums)}, nullptr);
}

void GateMatrix::widen(const std::byte* vector, int32_t zero_point, std::byte* to) const noexcept {
  widen_({.input = vector,
          .output = to,
          .rows = 1,
          .count = depth_,
          .byte_format = {0x80, static_cast<uint8_t>(zero_point + 128)}});
}

void GateMatrix::run_panels(const kernels::GemmArgs& args, Scheduler* helpers) const noexcept {
  const std::vector<Panel>& panels = weights_->filter.panels;
  const auto run = [&](IndexRange part) {
    for (size_t i = part.begin; i < part.end; ++i) run_panel(args, panels[i]);
  };
  if (helpers == nullptr) return run({0, panels.size()});
  parallel_for(*helpers, tasks_,
               [&](size_t task, int /*worker*/) { run(part_of(panels.size(), tasks_, task)); });
}

void GateMatrix::run_panel(kernels::GemmArgs args, const Panel& panel) const noexcept {
  static constexpr size_t kOnlySegment = 0;
  const size_t offset = panel.columns.begin * sizeof(float);
  args.segment_offsets = &kOnlySegment;
  args.segment_count = 1;
  args.segment_bytes = is_float_ ? depth_ * sizeof(float) : wide_row_bytes_;
  args.panel = weights_->filter.data.data() + panel.offset;
  args.columns = panel.columns.size();
  args.output += offset;
  args.output_stride = stride_ * sizeof(float);
  args.stores_sums = !is_float_;
  if (is_float_) {
    args.residual += offset;
    args.residual_columns = args.columns;
  }
  panel.tile.run(args);
}

}  // namespace ferrule::cpu
