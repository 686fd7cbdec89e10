// The bounds of the layers with state, which carry errors through several steps and outputs, and of
// the Fourier transform, whose output is complex.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/aligned_buffer.h"
#include "ops/core/op.h"
#include "ops/sequence/real_fft_2d.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/svdf.h"

namespace ferrule::ops {
namespace {

using Inputs = std::vector<std::optional<Tensor>>;
using Arrays = std::vector<std::vector<float>>;

struct Outcome {
  /// A complex output has two values for each element.
  Arrays values;
  Arrays bounds;
};

/// Every float input is taken to be off by up to `error`.
Outcome run_with_error(const Op& op, const Inputs& inputs, size_t output_count, float error = 0) {
  std::vector<const TensorInfo*> infos;
  std::vector<const Tensor*> values;
  std::vector<const std::byte*> data;
  std::vector<const float*> input_errors;
  const std::vector<float> errors(1000, error);
  for (const std::optional<Tensor>& input : inputs) {
    infos.push_back(input ? &input->info() : nullptr);
    values.push_back(input ? &*input : nullptr);
    data.push_back(input ? input->bytes().data() : nullptr);
    const bool is_off = input && input->dtype() == DType::float32 && error > 0;
    input_errors.push_back(is_off ? errors.data() : nullptr);
  }
  std::vector<TensorInfo> outputs(output_count);
  if (op.is<RealFft2d>()) outputs[0].dtype = DType::complex64;
  std::vector<const TensorInfo*> output_infos(output_count);
  std::ranges::transform(outputs, output_infos.begin(), [](const auto& info) { return &info; });
  const Operands operands{infos, output_infos};
  std::vector<Shape> shapes(output_count);
  InferContext inference{operands, values, shapes};
  infer(op, inference);

  Outcome outcome{Arrays(output_count), Arrays(output_count)};
  std::vector<std::byte*> output_data;
  std::vector<float*> output_errors;
  for (size_t i = 0; i < output_count; ++i) {
    outputs[i].shape = shapes[i];
    outcome.values[i].resize(outputs[i].byte_size() / sizeof(float), NAN);
    outcome.bounds[i].resize(static_cast<size_t>(shapes[i].element_count()), NAN);
    output_data.push_back(reinterpret_cast<std::byte*>(outcome.values[i].data()));
    output_errors.push_back(outcome.bounds[i].data());
  }
  AlignedBuffer scratch(scratch_bytes(op, operands));
  EXPECT_TRUE(evaluate(op, {operands, data, output_data, scratch.data()}).ok());
  bound(op, {{operands, data, output_data}, Confidence::worst_case, input_errors, output_errors});
  return outcome;
}

struct Layer {
  std::string name;
  Op op;
  Inputs inputs;
  size_t output_count;
};

class Layers {
 public:
  std::vector<Layer> all() {
    const RecurrentLayer simple{.cell = CellKind::simple};
    const RecurrentLayer clipped{.cell_clip = 0.5F, .projection_clip = 0.7F};
    const RecurrentLayer two_way{.directions = Directions::both_merged};
    Inputs both = lstm(kGates);
    for (auto& input : lstm(std::span(kGates).subspan(1))) both.push_back(std::move(input));
    const Inputs svdf = {floats({2, 3}), floats({4, 3}), floats({4, 2}), floats({2}),
                         floats({2, 8})};
    return {
        {"rnn", simple, cell(std::array{Gate::candidate}), 2},
        {"hybrid_rnn", simple, quantized(cell(std::array{Gate::candidate})), 2},
        {"lstm", RecurrentLayer{}, lstm(kGates), 3},
        {"hybrid_lstm", RecurrentLayer{}, quantized(lstm(kGates)), 3},
        {"full_lstm", clipped, with_everything(lstm(kGates)), 3},
        {"two_way_lstm", two_way, both, 5},
        {"svdf", Svdf{2, Nonlinearity::relu}, svdf, 2},
    };
  }

 private:
  static constexpr int64_t kCells = 4;

  Tensor floats(const Shape& shape) {
    return Tensor::generate<float>(
        shape, [&](const Index&) { return std::uniform_real_distribution(-1.0F, 1.0F)(random_); });
  }

  /// Two sequences of two steps.
  Inputs cell(std::span<const Gate> gates) {
    Inputs inputs(RecurrentLayer::kSlots);
    inputs[RecurrentLayer::kInput] = floats({2, 2, 3});
    inputs[RecurrentLayer::kHiddenState] = floats({2, kCells});
    for (const Gate gate : gates) {
      inputs[RecurrentLayer::slot(gate, GatePart::input_weights)] = floats({kCells, 3});
      inputs[RecurrentLayer::slot(gate, GatePart::recurrent_weights)] = floats({kCells, kCells});
      inputs[RecurrentLayer::slot(gate, GatePart::bias)] = floats({kCells});
    }
    return inputs;
  }

  Inputs lstm(std::span<const Gate> gates) {
    Inputs inputs = cell(gates);
    inputs[RecurrentLayer::kCellState] = floats({2, kCells});
    return inputs;
  }

  Inputs with_everything(Inputs inputs) {
    inputs[RecurrentLayer::kProjection] = floats({kCells, kCells});
    inputs[RecurrentLayer::kProjectionBias] = floats({kCells});
    for (const Gate gate : kGates) {
      inputs[RecurrentLayer::slot(gate, GatePart::norm_weights)] = floats({kCells});
      if (gate == Gate::candidate) continue;
      inputs[RecurrentLayer::slot(gate, GatePart::peephole)] = floats({kCells});
    }
    return inputs;
  }

  /// The same layer with other matrices, of int8.
  Inputs quantized(Inputs inputs) {
    for (size_t slot = RecurrentLayer::kFirstGate; slot < inputs.size(); ++slot) {
      if (!inputs[slot] || inputs[slot]->shape().rank() != 2) continue;
      Tensor matrix(
          TensorInfo{DType::int8, inputs[slot]->shape(), Quantization::per_tensor(1.0F / 128, 0)});
      for (int8_t& weight : matrix.mutable_values<int8_t>())
        weight = static_cast<int8_t>(random_());
      inputs[slot] = std::move(matrix);
    }
    return inputs;
  }

  std::mt19937 random_{3};  // NOLINT(bugprone-random-generator-seed)
};

/// Each float moved almost by `error`, so that rounding leaves it within that.
Inputs disturbed(Inputs inputs, float error, std::mt19937& random) {
  for (std::optional<Tensor>& input : inputs) {
    if (!input || input->dtype() != DType::float32) continue;
    for (float& value : input->mutable_values<float>()) {
      value += (random() % 2 == 0 ? 0.99F : -0.99F) * error;
    }
  }
  return inputs;
}

class LayerBound : public ::testing::TestWithParam<size_t> {
 protected:
  Layer layer_ = Layers().all()[GetParam()];
};

TEST_P(LayerBound, CoversInputErrorsAndIsApproached) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (const float error : {1e-3F, 0.05F}) {
    const Outcome exact = run_with_error(layer_.op, layer_.inputs, layer_.output_count, error);
    double closest = 0;
    for (int attempt = 0; attempt < 100; ++attempt) {
      const Outcome moved =
          run_with_error(layer_.op, disturbed(layer_.inputs, error, random), layer_.output_count);
      for (size_t i = 0; i < layer_.output_count; ++i) {
        for (size_t at = 0; at < exact.values[i].size(); ++at) {
          const double distance = std::abs(double{moved.values[i][at]} - exact.values[i][at]);
          ASSERT_LE(distance, exact.bounds[i][at]) << "output " << i << ", element " << at;
          if (distance > 0) closest = std::max(closest, distance / exact.bounds[i][at]);
        }
      }
    }
    EXPECT_GT(closest, 0.2) << "at an error of " << error;
  }
}

TEST_P(LayerBound, IsSmallForTheFirstStepOfExactInputs) {
  const Outcome outcome = run_with_error(layer_.op, layer_.inputs, layer_.output_count);
  EXPECT_LT(outcome.bounds[0][0], 1e-4);
  EXPECT_LT(outcome.bounds[0][1], 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Layers, LayerBound, ::testing::Range<size_t>(0, Layers().all().size()),
                         [](const auto& test) { return Layers().all()[test.param].name; });

TEST(FourierBound, IsTheSumOfTheErrorsThatAreRead) {
  // The lengths take 2 x 4 of the 3 x 5 values, and all of their errors can meet in one bin.
  const Inputs inputs = {Tensor::generate<float>({3, 5}, [](const Index&) { return 1; }),
                         Tensor::from_values<int32_t>({2}, {2, 4})};
  const Outcome outcome = run_with_error(RealFft2d{}, inputs, 1, 0.25F);
  EXPECT_EQ(outcome.values[0], (std::vector<float>{8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
  for (const float limit : outcome.bounds[0]) {
    EXPECT_GT(limit, 2);
    EXPECT_LT(limit, 2.0001);
  }
}

}  // namespace
}  // namespace ferrule::ops
