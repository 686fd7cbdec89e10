#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "graph/graph_writer.h"

namespace ferrule::conformance {

/// What a case computes with.
enum class Numbers : uint8_t {
  real,
  /// Floats that are small integers. Their sums have no rounding error to hide a dropped term in.
  whole,
  /// Floats with NaN and infinity among the inputs.
  non_finite,
  int8,
  uint8,
};

/// A random graph in the making, with the reference value of each of its tensors. What it draws
/// depends on the seed alone, on every platform.
class Draft {
 public:
  Draft(Numbers numbers, uint64_t seed) : numbers_(numbers), engine_(seed) {}

  DType dtype() const;
  bool quantized() const { return !is_float(dtype()); }

  /// From `low` to `high`, both included.
  int integer(int low, int high);
  double real(double low, double high);
  bool one_in(int n) { return integer(1, n) == 1; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, static_cast<int>(choices.size()) - 1)];
  }
  /// Mostly odd counts up to 70; sometimes a multiple of 8, or past 128.
  int channels();
  /// NHWC, up to 20 pixels a side, and smaller when there are many channels.
  Shape image_shape(int channel_count);
  Shape image_shape() { return image_shape(channels()); }
  Shape any_shape(int min_rank, int max_rank);
  Quantization any_quantization(DType dtype);

  Tensor values(const TensorInfo& info);
  Tensor values(const Shape& shape) { return values({dtype(), shape, any_quantization(dtype())}); }
  TensorId input(Tensor value);
  TensorId input(const Shape& shape);
  TensorId constant(Tensor value);
  TensorId input_or_constant(Tensor value);
  TensorId integers(const Index& values, DType dtype = DType::int32);
  /// Weights with output channels along `axis`, sized so that results are about as large as inputs.
  TensorId weights(const Shape& shape, int axis);
  /// A random bias, or sometimes none.
  TensorId bias(TensorId input, TensorId weights, int64_t count);

  /// Adds an operator. `label` tells a reader of a failure what its attributes are.
  std::vector<TensorId> add(const std::string& label, const Op& op, std::vector<TensorId> inputs,
                            const std::vector<TensorInfo>& outputs);
  /// As add(), for a result with the type and the quantization of the first input.
  TensorId add_alike(const std::string& label, const Op& op, const std::vector<TensorId>& inputs);
  /// A quantized result gets a range near that of its real values, so that few of them saturate.
  TensorId add_calibrated(const std::string& label, const Op& op,
                          const std::vector<TensorId>& inputs);

  const Graph& graph() const { return writer_.graph(); }
  const Tensor& value(TensorId id) const { return values_[index_of(id)]; }
  TensorInfo info(TensorId id) const { return graph().info(id); }
  Shape shape(TensorId id) const { return graph().info(id).shape; }
  /// Makes an output of each result that nothing reads.
  std::shared_ptr<const Module> finish();

 private:
  Tensor real_result(const Op& op, const std::vector<TensorId>& inputs) const;

  Numbers numbers_;
  std::mt19937_64 engine_;
  GraphWriter writer_;
  /// By TensorId.
  std::vector<Tensor> values_;
};

}  // namespace ferrule::conformance
