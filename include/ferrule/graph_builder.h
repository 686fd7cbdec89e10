#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/model.h"
#include "ferrule/op_options.h"
#include "ferrule/tensor.h"

namespace ferrule {

// Wherever `quantization` is an option, it is that of the result. Left empty, the result is
// quantized like the first operand.

struct ConvOptions {
  Size2d stride;
  Size2d dilation;
  Padding padding = Padding::valid;
  Activation activation = Activation::none;
  Quantization quantization;
};

struct PoolOptions {
  Size2d stride;
  Padding padding = Padding::valid;
  Activation activation = Activation::none;
};

struct ResultOptions {
  Activation activation = Activation::none;
  Quantization quantization;
};

struct ReduceOptions {
  bool keep_dims = false;
  Quantization quantization;
};

/// Makes a model in code. Each method but input() and output() adds one operator, and operators are
/// numbered in that order from 0. Images are NHWC, and a negative axis counts from the end.
///
/// A call whose operands do not fit throws, and leaves the graph as it was.
class FERRULE_API GraphBuilder {
  struct State;

 public:
  /// An input of the graph, or the result of an operator.
  class Value {
   public:
    const TensorInfo& info() const noexcept { return info_; }
    const Shape& shape() const noexcept { return info_.shape; }

   private:
    friend GraphBuilder;
    Value(uint64_t graph, int32_t id, TensorInfo info)
        : graph_(graph), id_(id), info_(std::move(info)) {}

    uint64_t graph_;
    int32_t id_;
    TensorInfo info_;
  };

  /// A Value, or a Tensor that is copied to become a constant of the model.
  class Operand {
   public:
    // NOLINTBEGIN(google-explicit-constructor)
    Operand(const Value& value) : value_(value) {}
    Operand(const Tensor& constant)
        : constant_(
              std::make_shared<Tensor>(Tensor::from_bytes(constant.info(), constant.bytes()))) {}
    // NOLINTEND(google-explicit-constructor)

   private:
    friend GraphBuilder;
    std::optional<Value> value_;
    std::shared_ptr<const Tensor> constant_;
  };
  /// std::nullopt for none. With 8-bit operands it is int32, in steps of the two scales' product.
  using Bias = std::optional<Operand>;

  GraphBuilder();
  GraphBuilder(GraphBuilder&& other) noexcept;
  GraphBuilder& operator=(GraphBuilder&& other) noexcept;
  ~GraphBuilder();

  Value input(const std::string& name, DType dtype, const Shape& shape,
              const Quantization& quantization = {});
  /// Adds `value` to the model's outputs, and renames it unless `name` is empty.
  void output(const Value& value, const std::string& name = {});
  /// The graph so far, which needs an output. The builder stays usable.
  Model build() const;

  /// `weights` is [outputs, height, width, channels / groups].
  Value conv2d(const Operand& image, const Operand& weights, const Bias& bias = {},
               const ConvOptions& options = {});
  /// `weights` is [1, height, width, channels * multiplier].
  Value depthwise_conv2d(const Operand& image, const Operand& weights, const Bias& bias = {},
                         const ConvOptions& options = {});
  /// `weights` is [outputs, inputs].
  Value fully_connected(const Operand& rows, const Operand& weights, const Bias& bias = {},
                        const ResultOptions& options = {});
  Value matmul(const Operand& left, const Operand& right, const Quantization& quantization = {});
  Value average_pool2d(const Operand& image, Size2d size, const PoolOptions& options = {});
  Value max_pool2d(const Operand& image, Size2d size, const PoolOptions& options = {});
  Value resize_bilinear(const Operand& image, Size2d size, Sampling sampling);
  Value resize_nearest(const Operand& image, Size2d size, Sampling sampling);

  /// These broadcast as in NumPy.
  Value add(const Operand& a, const Operand& b, const ResultOptions& options = {});
  Value sub(const Operand& a, const Operand& b, const ResultOptions& options = {});
  Value mul(const Operand& a, const Operand& b, const ResultOptions& options = {});
  Value prelu(const Operand& x, const Operand& slope, const Quantization& quantization = {});

  Value relu(const Operand& x, const Quantization& quantization = {});
  Value relu6(const Operand& x, const Quantization& quantization = {});
  Value hard_swish(const Operand& x, const Quantization& quantization = {});
  /// A quantized result of logistic, tanh or softmax spreads the function's range over the type's.
  Value logistic(const Operand& x);
  Value tanh(const Operand& x);
  Value softmax(const Operand& x);

  Value mean(const Operand& x, const Index& axes, const ReduceOptions& options = {});
  Value sum(const Operand& x, const Index& axes, const ReduceOptions& options = {});

  Value quantize(const Operand& x, DType dtype, const Quantization& quantization);
  Value dequantize(const Operand& x);

  /// One dimension may be -1.
  Value reshape(const Operand& x, const Index& dimensions);
  Value transpose(const Operand& x, const Index& permutation);
  Value slice(const Operand& x, const Index& begin, const Index& size);
  /// Pads each axis with real zeros.
  Value pad(const Operand& x, const Index& before, const Index& after);
  Value concat(const std::vector<Operand>& parts, int axis);

 private:
  struct Call;
  Value add_operator(const Call& call);
  int32_t id_of(const Value& value) const;

  std::unique_ptr<State> state_;
};

}  // namespace ferrule
