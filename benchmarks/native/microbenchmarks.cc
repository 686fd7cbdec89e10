// Times one kernel at a time, as a one-operator model on one thread, on every instruction set.
// Names are kernel/shape/type/isa, for --benchmark_filter; "ops" counts a multiply-add as two, and
// an element as one.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"

namespace {

using ferrule::DType;
using ferrule::GraphBuilder;
using ferrule::Quantization;
using ferrule::Shape;
using ferrule::Tensor;
using Value = GraphBuilder::Value;

/// Values in -1..1, with no pattern that a kernel could gain from.
Tensor make_values(DType dtype, const Shape& shape) {
  const auto step = [state = uint32_t{1}](const ferrule::Index& /*index*/) mutable {
    state = state * 1664525 + 1013904223;
    return static_cast<int>(state >> 24) % 255 - 127;
  };
  if (dtype == DType::int8) {
    return Tensor::generate<int8_t>(shape, step, Quantization::per_tensor(1.0F / 127, 0));
  }
  return Tensor::generate<float>(shape, [next = step](const ferrule::Index& index) mutable {
    return static_cast<float>(next(index)) / 127;
  });
}

struct Case {
  std::string name;
  Shape input;
  int64_t ops_per_output;
  std::function<Value(GraphBuilder&, const Value&)> build;
};

Quantization result_quantization(const Value& x) {
  return x.info().is_quantized() ? Quantization::per_tensor(0.0235F, -128) : Quantization{};
}

Case convolution(bool depthwise, int64_t size, int64_t inputs, int64_t outputs, int32_t kernel,
                 int32_t stride) {
  using std::to_string;
  const Shape filter{depthwise ? 1 : outputs, kernel, kernel, inputs};
  return {(depthwise ? "depthwise" : "conv") + to_string(kernel) + "s" + to_string(stride) + "/" +
              to_string(size) + "px_" + to_string(inputs) + "to" + to_string(outputs),
          {1, size, size, inputs},
          2 * filter.element_count() / outputs,
          [=](GraphBuilder& graph, const Value& x) {
            const Tensor weights = make_values(x.info().dtype, filter);
            const ferrule::ConvOptions options{.stride = {stride, stride},
                                               .padding = ferrule::Padding::same,
                                               .activation = ferrule::Activation::relu6,
                                               .quantization = result_quantization(x)};
            return depthwise ? graph.depthwise_conv2d(x, weights, {}, options)
                             : graph.conv2d(x, weights, {}, options);
          }};
}

std::vector<Case> make_cases() {
  const Shape image{1, 28, 28, 64};
  const auto other = [](const Value& x) { return make_values(x.info().dtype, x.shape()); };
  return {
      convolution(false, 224, 3, 32, 3, 2),
      convolution(false, 56, 24, 144, 1, 1),
      convolution(false, 56, 144, 24, 1, 1),
      convolution(false, 14, 512, 512, 1, 1),
      convolution(false, 7, 960, 320, 1, 1),
      convolution(false, 1, 1280, 1000, 1, 1),
      convolution(false, 56, 64, 64, 3, 1),
      convolution(false, 14, 256, 256, 3, 1),
      convolution(true, 56, 144, 144, 3, 1),
      convolution(true, 112, 96, 96, 3, 2),
      convolution(true, 14, 576, 576, 3, 1),
      convolution(true, 14, 672, 672, 5, 1),
      {"add/28px_64", image, 1,
       [=](auto& graph, auto& x) { return graph.add(x, other(x), {{}, result_quantization(x)}); }},
      {"mul/28px_64", image, 1, [=](auto& graph, auto& x) { return graph.mul(x, other(x)); }},
      {"logistic/28px_64", image, 1, [](auto& graph, auto& x) { return graph.logistic(x); }},
      {"softmax/28px_64", image, 1, [](auto& graph, auto& x) { return graph.softmax(x); }},
      {"mean/28px_64", image, 28 * 28, [](auto& graph, auto& x) { return graph.mean(x, {1, 2}); }},
      {"max_pool/28px_64", image, 9,
       [](auto& graph, auto& x) { return graph.max_pool2d(x, {3, 3}, {.stride = {2, 2}}); }},
      {"bilinear/28px_64", image, 1,
       [](auto& graph, auto& x) {
         return graph.resize_bilinear(x, {56, 56}, ferrule::Sampling::half_pixel);
       }},
  };
}

void measure(benchmark::State& state, const Case& test, DType dtype, const std::string& isa) {
  const Tensor input = make_values(dtype, test.input);
  GraphBuilder graph;
  const Value result = test.build(graph, graph.input("x", dtype, test.input, input.quantization()));
  graph.output(result);
  ferrule::Execution execution(
      graph.build().compile({.threads = 1, .isa = isa, .fallback = false}));
  execution.set_input(0, input);
  while (state.KeepRunning()) execution.run();
  state.counters["ops"] = {
      static_cast<double>(result.shape().element_count() * test.ops_per_output),
      benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  benchmark::Initialize(&argc, argv);
  const ferrule::Devices devices = ferrule::devices();
  for (const Case& test : make_cases()) {
    for (const DType dtype : {DType::float32, DType::int8}) {
      for (const std::string& isa : devices.isas) {
        const std::string name = test.name + "/" + std::string(to_string(dtype)) + "/" + isa;
        benchmark::RegisterBenchmark(name.c_str(), measure, test, dtype, isa)
            ->Unit(benchmark::kMicrosecond);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
