// Products, normalisations and recurrent layers.
#include <array>

#include "formats/lowering/layers.h"
#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;

Terms product(Source& source) {
  if (source.integer("head_number", 1) != 1) fail(ErrorCode::unsupported, "head_number must be 1");
  const Term result = matmul(source.input("X"), source.input("Y"),
                             {source.flag("trans_x|transpose_X|transpose_x"),
                              source.flag("trans_y|transpose_Y|transpose_y")});
  const double alpha = source.real("alpha", 1);
  return alpha == 1 ? result : result * alpha;
}

/// Each operand is flattened into a matrix, and the result has the outer axes of both.
Term flat_product(Term x, int64_t x_rows, Term y, int64_t y_rows, Term bias) {
  const Term flat = matmul(as_matrix(x, x_rows), as_matrix(y, y_rows), {}, bias);
  if (x_rows == 1 && y_rows == y.rank() - 1) return flat;
  return reshape(flat, {dimensions(x, 0, x_rows), dimensions(y, y_rows)});
}

Terms mul(Source& source) {
  return flat_product(source.input("X"), source.integer("x_num_col_dims", 1), source.input("Y"),
                      source.integer("y_num_col_dims", 1), {});
}

Terms fully_connected(Source& source) {
  source.ignore("@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@");
  const Term bias = source.optional_input("Bias");
  const Term y = flat_product(source.input("Input"), source.integer("in_num_col_dims", 1),
                              source.input("W"), 1, bias ? reshape(bias, {-1}) : bias);
  return source.choice("activation_type", {"", "relu"}) == 0 ? y : unary(ops::UnaryKind::relu, y);
}

Terms linear(Source& source) {
  return matmul(source.input("X"), source.input("W"),
                {.transpose_right = source.flag("transpose_weight")},
                source.optional_input("Bias"));
}

Terms contract(Source& source) {
  return einsum(source.text("equation"), source.inputs("Operands"));
}

Terms plain_softmax(Source& source) { return softmax(source.input(), source.integer("axis", -1)); }

Terms logarithmic_softmax(Source& source) {
  return log_softmax(source.input(), source.integer("axis", -1));
}

double epsilon(Source& source) { return source.real("epsilon", 1e-5); }

Terms normalize_batch(Source& source) {
  source.ignore("MomentumTensor|momentum");
  const bool learns = source.flag("trainable_statistics");
  const bool is_test = source.flag("is_test", true);
  if (!source.flag("use_global_stats") && (learns || !is_test)) {
    fail(ErrorCode::unsupported,
         "it uses each batch's own statistics; save the model after eval()");
  }
  const BatchStatistics statistics{source.optional_input("Scale"), source.optional_input("Bias"),
                                   source.input("Mean"), source.input("Variance")};
  const Term x = source.input();
  return batch_norm(x, statistics, epsilon(source), source.channels_last() ? x.rank() - 1 : 1);
}

Terms affine_channel(Source& source) {
  const Term x = source.input();
  const bool is_first = source.choice("data_layout", {"NCHW", "NHWC"}) == 0;
  const std::vector<int64_t> after = axis_range(1, is_first ? x.rank() - 1 : 1);
  return x * unsqueeze(source.input("Scale"), after) + unsqueeze(source.input("Bias"), after);
}

Terms normalize_layer(Source& source) {
  const Term x = source.input();
  const int first = x.axis(source.integer("begin_norm_axis", 1));
  // The scale and the bias are stored flat.
  const auto parameter = [&](Names name) {
    const Term flat = source.optional_input(name);
    return flat && flat.rank() != x.rank() - first ? reshape(flat, {dimensions(x, first)}) : flat;
  };
  return layer_norm(x, parameter("Scale"), parameter("Bias"), first, epsilon(source)).values;
}

Terms normalize_instance(Source& source) {
  return instance_norm(source.input(), source.optional_input("Scale"),
                       source.optional_input("Bias"), epsilon(source));
}

Terms normalize_groups(Source& source) {
  const Term scale = source.optional_input("Scale");
  const Term bias = source.optional_input("Bias");
  const Term x = source.channels_last() ? source.image("X") : source.input();
  return source.in_own_layout(
      group_norm(x, scale, bias, source.integer("groups"), epsilon(source)));
}

/// The cells of an `rnn`, which are numbered by layer and then by direction.
class Cells {
 public:
  Cells(Source& source, size_t count)
      : count_(count), weights_(source.inputs("WeightList")), states_(source.inputs("PreState")) {
    enum Mode : size_t { kLstm, kGru, kTanh, kRelu };
    const size_t mode = source.choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
    if (mode == kLstm) {
      gate_order_ = {0, 3, 1, 2};  // Paddle has input, forget, candidate, output.
    } else if (mode == kGru) {
      rule_.kind = ops::ScanCellKind::gru;
      gate_order_ = {1, 0, 2};  // Paddle has reset, update, candidate.
    } else {
      rule_.kind = ops::ScanCellKind::simple;
      rule_.functions[0] = {mode == kRelu ? ops::GateFunctionKind::relu
                                          : ops::GateFunctionKind::tanh};
    }
    const bool has_weights = weights_.size() == 2 * count || weights_.size() == 4 * count;
    if (!has_weights || states_.size() != (mode == kLstm ? 2U : 1U)) {
      fail(ErrorCode::invalid_model, "{} weights and {} states do not suit {} cells",
           weights_.size(), states_.size(), count);
    }
  }

  RecurrentCell at(size_t number, bool reverses) const {
    RecurrentCell cell{.rule = rule_,
                       .input_weights = reordered(2 * number),
                       .recurrent_weights = reordered(2 * number + 1),
                       // The biases of all the cells follow the weights of all.
                       .input_bias = reordered(2 * (count_ + number)),
                       .recurrent_bias = reordered(2 * (count_ + number) + 1),
                       .hidden_state = pick(states_[0], 0, static_cast<int64_t>(number)),
                       .resets_product = rule_.kind == ops::ScanCellKind::gru};
    if (states_.size() > 1) cell.cell_state = pick(states_[1], 0, static_cast<int64_t>(number));
    cell.rule.reverses = reverses;
    return cell;
  }

 private:
  Term reordered(size_t i) const {
    if (i >= weights_.size()) return {};
    if (gate_order_.empty()) return weights_[i];
    const Terms gates = split(weights_[i], 0, gate_order_.size());
    std::vector<Term> parts;
    parts.reserve(gate_order_.size());
    for (const size_t gate : gate_order_) parts.push_back(gates[gate]);
    return concat(parts, 0);
  }

  size_t count_;
  std::vector<Term> weights_;
  std::vector<Term> states_;
  ops::RecurrentScan rule_;
  std::vector<size_t> gate_order_;
};

Terms recurrent(Source& source) {
  source.ignore("input_size|hidden_size|seed");  // The weights have the sizes.
  if (source.real("dropout_prob", 0) != 0 && !source.flag("is_test", true)) {
    fail(ErrorCode::unsupported, "it drops values at random; save the model after eval()");
  }
  const int64_t layers = source.integer("num_layers", 1);
  if (layers < 1 || layers > std::ssize(source.inputs("WeightList"))) {
    fail(ErrorCode::invalid_model, "it has no weights for {} layers", layers);
  }
  const size_t directions = source.flag("is_bidirec") ? 2 : 1;
  const size_t count = static_cast<size_t>(layers) * directions;
  const Cells cells(source, count);
  const Term lengths = source.optional_input("SequenceLength");

  Term x = source.input("Input");
  std::vector<Term> hidden_states;
  std::vector<Term> cell_states;
  for (size_t first = 0; first < count; first += directions) {
    std::vector<Term> sequences;
    for (size_t direction = 0; direction < directions; ++direction) {
      const auto results = recurrent_layer(x, lengths, cells.at(first + direction, direction == 1));
      sequences.push_back(results.sequence);
      hidden_states.push_back(results.hidden_state);
      if (results.cell_state) cell_states.push_back(results.cell_state);
    }
    x = concat(sequences, 2);
  }
  if (cell_states.empty()) return {x, stack(hidden_states, 0)};
  return {x, stack(hidden_states, 0), stack(cell_states, 0)};
}

constexpr auto kLayerOperators = std::to_array<LoweringRule>({
    {"affine_channel", "affine_channel", affine_channel, "X Scale Bias"},
    {"batch_norm sync_batch_norm", "batch_norm sync_batch_norm", normalize_batch,
     "X Mean Variance Scale Bias", "Y"},
    {"einsum", "einsum", contract, "Operands"},
    {"fc", "fc", fully_connected, "Input W Bias"},
    {"group_norm", "group_norm", normalize_groups, "X Scale Bias", "Y"},
    {"instance_norm", "instance_norm", normalize_instance, "X Scale Bias", "Y"},
    {"layer_norm", "layer_norm", normalize_layer, "X Scale Bias", "Y"},
    {"", "linear_v2", linear, "X W Bias"},
    {"log_softmax", "log_softmax", logarithmic_softmax},
    {"matmul matmul_v2 bmm", "matmul bmm", product, "X Y"},
    {"mul", "matmul_with_flatten", mul, "X Y"},
    {"rnn", "rnn", recurrent, "Input PreState WeightList SequenceLength -", "Out - State"},
    {"softmax", "softmax", plain_softmax},
});

}  // namespace

std::span<const LoweringRule> layer_operators() { return kLayerOperators; }

}  // namespace ferrule::paddle
