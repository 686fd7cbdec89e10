#include "backends/cpu/conv/winograd_filter.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/core/scaling.h"
#include "kernels/core/dispatch.h"

namespace ferrule::cpu {
namespace {

/// The filters of this many output channels are transformed side by side, which the compiler
/// vectorizes.
constexpr size_t kSideBySide = 4;
using WeightQuad = std::array<float, kSideBySide>;
using Line = std::array<WeightQuad, 3>;

/// Row i evaluates a filter's polynomial at point i of kernels/conv/winograd.cc, and scales it.
template <size_t kPoints>
using Matrix = std::array<std::array<float, 3>, kPoints>;
constexpr Matrix<4> kTile2 = {{{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
constexpr Matrix<6> kTile4 = {{{1.0F / 4, 0, 0},
                               {-1.0F / 6, -1.0F / 6, -1.0F / 6},
                               {-1.0F / 6, 1.0F / 6, -1.0F / 6},
                               {1.0F / 24, 1.0F / 12, 1.0F / 6},
                               {1.0F / 24, -1.0F / 12, 1.0F / 6},
                               {0, 0, 1}}};

WeightQuad combine(const std::array<float, 3>& factors, const Line& line) {
  WeightQuad sum;
  for (size_t i = 0; i < kSideBySide; ++i) {
    sum[i] = factors[0] * line[0][i] + factors[1] * line[1][i] + factors[2] * line[2][i];
  }
  return sum;
}

/// `columns` holds the filters' taps as [x][y]. Writes `count` floats at each point.
template <size_t kPoints>
void transform(const Matrix<kPoints>& matrix, const std::array<Line, 3>& columns, size_t count,
               std::byte* to, size_t point_bytes) {
  for (const auto& down : matrix) {
    const Line row = {combine(down, columns[0]), combine(down, columns[1]),
                      combine(down, columns[2])};
    for (const auto& across : matrix) {
      const WeightQuad point = combine(across, row);
      if (count == kSideBySide) {
        std::memcpy(to, point.data(), sizeof(point));
      } else {
        std::memcpy(to, point.data(), count * sizeof(float));
      }
      to += point_bytes;
    }
  }
}

void transform_panel(std::span<const float> weights, size_t depth, const Panel& panel, size_t tile,
                     size_t width, std::byte* start) {
  const size_t point_bytes = (depth + 1) * width * sizeof(float);
  for (size_t channel = 0; channel < depth; ++channel) {
    for (size_t first = 0; first < panel.columns.size(); first += kSideBySide) {
      const size_t count = std::min(kSideBySide, panel.columns.size() - first);
      std::array<Line, 3> columns{};
      for (size_t i = 0; i < count; ++i) {
        const float* filter = &weights[(panel.columns.begin + first + i) * 9 * depth + channel];
        for (size_t y = 0; y < 3; ++y) {
          for (size_t x = 0; x < 3; ++x) columns[x][y][i] = filter[(y * 3 + x) * depth];
        }
      }
      std::byte* const to = start + ((channel + 1) * width + first) * sizeof(float);
      if (tile == 2) {
        transform(kTile2, columns, count, to, point_bytes);
      } else {
        transform(kTile4, columns, count, to, point_bytes);
      }
    }
  }
}

}  // namespace

WinogradFilter transform_filter(const Graph& graph, const Node& node, kernels::Isa isa, size_t tile,
                                WeightMemory& memory) {
  const std::shared_ptr<const Tensor> plain = graph.tensor(node.inputs[1]).constant.load();
  const Tensor& weights = *plain;
  const auto channels = static_cast<size_t>(weights.shape()[0]);
  const auto depth = static_cast<size_t>(weights.shape()[3]);
  const size_t lanes = kernels::lanes_of(isa);
  const kernels::GemmMethod& gemm = kernels::get<kernels::FloatGemmKernels>(isa).f32;
  WinogradFilter filter{.panels = choose_panels(gemm, lanes, 1, channels, false),
                        .vector_bytes = (depth + 1) * lanes * sizeof(float),
                        .biases = AlignedBuffer(channels * sizeof(float)),
                        .plain = plain};
  size_t size = 0;
  for (Panel& panel : filter.panels) {
    panel.offset = size;
    size += (tile + 2) * (tile + 2) * panel.tile.vectors * filter.vector_bytes;
  }
  filter.data = memory.allocate(size);
  for (const Panel& panel : filter.panels) {
    transform_panel(weights.values<float>(), depth, panel, tile, panel.tile.vectors * lanes,
                    filter.data.data() + panel.offset);
  }
  if (const Tensor* bias = bias_of(graph, node))
    std::ranges::copy(bias->bytes(), filter.biases.data());
  return filter;
}

}  // namespace ferrule::cpu
