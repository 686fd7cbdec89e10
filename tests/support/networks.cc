#include "support/networks.h"

#include <cstring>
#include <random>

#include "ferrule/graph_builder.h"

namespace ferrule::testing {

Tensor noise(const Shape& shape, uint32_t seed) {
  std::mt19937 engine(seed);
  return Tensor::generate<float>(
      shape, [&](const Index&) { return static_cast<float>(engine() % 2001) / 1000 - 1; });
}

Tensor network_input(uint32_t seed) { return noise({1, 40, 40, 3}, seed); }

Model small_network(DType inside) {
  const bool quantized = inside == DType::int8;
  uint32_t seed = 100;
  const auto weights = [&](const Shape& shape, float size) {
    const Tensor reals = noise(shape, ++seed);
    const TensorView<const float> view = reals.view<float>();
    const auto scaled = [&](const Index& at) { return view.at(at) * (quantized ? 127 : size); };
    return quantized
               ? Tensor::generate<int8_t>(shape, scaled, Quantization::per_tensor(size / 127, 0))
               : Tensor::generate<float>(shape, scaled);
  };

  GraphBuilder g;
  auto x = g.input("image", DType::float32, network_input().shape());
  if (quantized) x = g.quantize(x, DType::int8, Quantization::per_tensor(0.02F, -3));
  x = g.pad(x, {0, 1, 1, 0}, {0, 1, 1, 0});
  const auto stem = g.relu(g.conv2d(x, weights({16, 3, 3, 3}, 0.4F)));
  x = g.conv2d(stem, weights({48, 1, 1, 16}, 0.4F), {}, {.activation = Activation::relu6});
  x = g.depthwise_conv2d(x, weights({1, 3, 3, 48}, 0.5F), {}, {.padding = Padding::same});
  x = g.add(g.conv2d(g.hard_swish(x), weights({16, 1, 1, 48}, 0.3F)), stem);
  const auto highs = g.max_pool2d(x, {2, 2}, {.stride = {2, 2}});
  x = g.concat({highs, g.average_pool2d(stem, {2, 2}, {.stride = {2, 2}})}, 3);
  x = g.reshape(g.average_pool2d(x, {4, 4}, {.stride = {4, 4}}), {1, -1});
  x = g.fully_connected(x, weights({24, x.shape()[1]}, 0.04F));
  g.output(quantized ? g.dequantize(x) : x, "scores");
  return g.build();
}

std::vector<Tensor> reference_results(const Model& model, const Tensor& input) {
  const Program program = model.compile({.backend = "reference", .optimize = false});
  Execution execution(program, {.keep_all = true});
  execution.set_input(0, input);
  execution.run();
  std::vector<Tensor> results(static_cast<size_t>(program.operator_count()));
  for (size_t op = 0; op < results.size(); ++op)
    results[op] = execution.fetch(static_cast<int>(op));
  return results;
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.info() == b.info() &&
         std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

}  // namespace ferrule::testing
