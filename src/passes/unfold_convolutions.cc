// The kernels for convolutions pack their filter once, so they cannot take one that the model
// computes, as a tracker or a mask head does. With the pixels of each window laid side by side, the
// convolution is a matrix product, whose kernel packs in each run.
#include <algorithm>
#include <array>

#include "ops/elementwise/binary.h"
#include "ops/linear/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/spatial/conv.h"
#include "passes/replacement.h"

namespace ferrule::passes {
namespace {

/// Each tap becomes a node, and a copy of the image.
constexpr int64_t kMostUnfoldedTaps = 64;
constexpr int64_t kMostUnfoldedValues = int64_t{1} << 26;

bool has_bias_input(const Node& node) {
  return node.inputs.size() > 2 && node.inputs[2] != TensorId::none;
}

bool suits_unfolding(const Rewriter& rewriter, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || rewriter.constant(node.inputs[1])) return false;
  const TensorInfo& filter = rewriter.info(node.inputs[1]);
  const Shape& output = rewriter.shape(node.outputs[0]);
  const auto is_symbolic = [&](TensorId id) {
    return id != TensorId::none && rewriter.tensor(id).is_symbolic();
  };
  return filter.dtype == DType::float32 && filter.shape[3] == rewriter.shape(node.inputs[0])[3] &&
         std::ranges::none_of(node.inputs, is_symbolic) && output.element_count() > 0 &&
         (conv->activation == Activation::none || has_bias_input(node)) &&
         filter.shape.product(1, 3) <= kMostUnfoldedTaps &&
         output.product(0, 3) <= kMostUnfoldedValues / filter.shape.product(1, 4);
}

/// [N, output height, output width, taps * channels]; TensorId::none if padding would dwarf it.
TensorId windows_side_by_side(Rewriter& rewriter, const Node& node) {
  const Shape input = rewriter.shape(node.inputs[0]);
  const Shape filter = rewriter.shape(node.inputs[1]);
  const auto [y, x] = node.op.get<ops::Conv>().window.place(input, filter[1], filter[2]);
  const auto span = [](const ops::WindowAxis& axis) { return (axis.output - 1) * axis.stride + 1; };
  const auto after = [&](const ops::WindowAxis& axis) {
    return std::max<int64_t>(span(axis) + axis.dilated_kernel() - 1 - axis.pad_before - axis.input,
                             0);
  };
  const std::array<int64_t, 8> amounts{0, 0, y.pad_before, after(y), x.pad_before, after(x)};
  const auto [least, most] = std::ranges::minmax(amounts);
  if (least < 0 || most > kMostUnfoldedTaps) return TensorId::none;

  Replacement nodes(rewriter, node);
  TensorId image = node.inputs[0];
  if (most > 0) {
    image = nodes.add(ops::Pad{}, {image, rewriter.add_integers(amounts, Shape{4, 2})},
                      Shape{input[0], y.pad_before + y.input + after(y),
                            x.pad_before + x.input + after(x), input[3]});
  }
  std::vector<TensorId> taps;
  for (int64_t tap = 0; tap < y.kernel * x.kernel; ++tap) {
    const int64_t top = tap / x.kernel * y.dilation;
    const int64_t left = tap % x.kernel * x.dilation;
    taps.push_back(nodes.add(ops::StridedSlice{.end_mask = 0b1001},
                             {image, nodes.integers({0, top, left, 0}),
                              nodes.integers({0, top + span(y), left + span(x), 0}),
                              nodes.integers({1, y.stride, x.stride, 1})},
                             Shape{input[0], y.output, x.output, input[3]}));
  }
  if (taps.size() == 1) return taps[0];
  return nodes.add(ops::Concat{3}, std::move(taps),
                   Shape{input[0], y.output, x.output, filter.product(1, 4)});
}

void unfold_convolution(Rewriter& rewriter, const Node& node) {
  const TensorId windows = windows_side_by_side(rewriter, node);
  if (windows == TensorId::none) return;
  const Shape output = rewriter.shape(node.outputs[0]);
  const int64_t pixels = output.product(0, 3);
  const int64_t depth = rewriter.shape(windows)[3];
  Replacement nodes(rewriter, node);
  const TensorId rows = nodes.reshape(windows, Shape{pixels, depth});
  const TensorId filters = nodes.reshape(node.inputs[1], Shape{output[3], depth});
  TensorId result = nodes.add(ops::BatchMatMul{.transpose_right = true}, {rows, filters},
                              Shape{pixels, output[3]});
  if (has_bias_input(node)) {
    const ops::Binary sum{ops::BinaryKind::add, node.op.get<ops::Conv>().activation};
    result = nodes.add(sum, {result, nodes.reshape(node.inputs[2], Shape{output[3]})},
                       Shape{pixels, output[3]});
  }
  nodes.finish(reshape_to(output), {result});
}

}  // namespace

void unfold_convolutions(Rewriter& rewriter) {
  for (const Node* node : rewriter.nodes()) {
    if (suits_unfolding(rewriter, *node)) unfold_convolution(rewriter, *node);
  }
}

}  // namespace ferrule::passes
