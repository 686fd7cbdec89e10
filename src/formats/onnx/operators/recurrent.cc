// RNN, GRU and LSTM.
#include <algorithm>
#include <array>
#include <cctype>

#include "formats/lowering/layers.h"
#include "formats/lowering/movement.h"
#include "formats/lowering/quantization.h"
#include "formats/onnx/layers.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)
using ops::GateFunction;
using ops::GateFunctionKind;
using ops::ScanCellKind;

struct NamedFunction {
  std::string_view name;
  /// With the default parameters.
  GateFunction function;
  int parameters = 0;
};

constexpr std::array<NamedFunction, 11> kFunctions = {{
    {"affine", {GateFunctionKind::affine, 1, 0}, 2},
    {"elu", {GateFunctionKind::elu, 1}, 1},
    {"hardsigmoid", {GateFunctionKind::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"leakyrelu", {GateFunctionKind::leaky_relu, 0.01F}, 1},
    {"relu", {GateFunctionKind::relu}},
    {"scaledtanh", {GateFunctionKind::scaled_tanh, 1, 1}, 2},
    {"sigmoid", {GateFunctionKind::logistic}},
    {"softplus", {GateFunctionKind::softplus}},
    {"softsign", {GateFunctionKind::softsign}},
    {"tanh", {GateFunctionKind::tanh}},
    {"thresholdedrelu", {GateFunctionKind::thresholded_relu, 1}, 1},
}};

/// The activation functions of all the directions. The alphas and betas go, in order, to the
/// functions that have any.
std::vector<GateFunction> functions_of(Source& node) {
  const std::vector<float> alphas = node.reals("activation_alpha");
  const std::vector<float> betas = node.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string_view given : node.texts("activations")) {
    const auto found = std::ranges::find_if(kFunctions, [&](const NamedFunction& known) {
      return std::ranges::equal(given, known.name,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    });
    if (found == kFunctions.end())
      fail(ErrorCode::unsupported, "it has the activation {}", quote(given));
    GateFunction& function = functions.emplace_back(found->function);
    if (found->parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (found->parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

/// One for each direction.
std::vector<ops::RecurrentScan> rules_of(Source& node, ScanCellKind kind) {
  const size_t direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  ops::RecurrentScan rule{.kind = kind, .reverses = direction == 1, .clip = node.real("clip", 0)};
  if (kind == ScanCellKind::simple) rule.functions[0] = {GateFunctionKind::tanh};
  if (kind == ScanCellKind::lstm) rule.couples_gates = node.flag("input_forget");
  std::vector<ops::RecurrentScan> rules(direction == 2 ? 2 : 1, rule);
  if (direction == 2) rules[1].reverses = true;

  const std::vector<GateFunction> functions = functions_of(node);
  const size_t count = kind == ScanCellKind::simple ? 1 : (kind == ScanCellKind::gru ? 2 : 3);
  if (functions.empty()) return rules;
  if (functions.size() < count * rules.size()) {
    fail(ErrorCode::invalid_model, "it has {} activations and needs {}", functions.size(),
         count * rules.size());
  }
  for (size_t i = 0; i < count * rules.size(); ++i)
    rules[i / count].functions[i % count] = functions[i];
  return rules;
}

/// DynamicQuantizeLSTM stores its matrices transposed, in 8 bits. `own` picks a direction's part.
template <typename Pick>
void take_quantized_weights(Source& node, const Pick& own, RecurrentCell& cell) {
  cell.input_product = [weights = cell.input_weights, scale = own(node.input(8)),
                        zero_point = own(node.input(9))](Term x, Term bias) {
    return dynamic_product(x, weights, zero_point, scale, bias);
  };
  cell.recurrent_weights = as_scaled_int8(transpose(cell.recurrent_weights, {1, 0}),
                                          {own(node.input(10)), own(node.input(11)), 0});
}

template <ScanCellKind kKind, bool kIsQuantized = false>
Terms recurrent(Source& node) {
  constexpr bool kIsLstm = kKind == ScanCellKind::lstm;
  node.ignore("hidden_size");  // The weights' shape gives it.
  const bool is_batch_major = node.flag("layout");
  const int64_t state_axis = is_batch_major ? 1 : 0;
  const Term given = with_rank(node.input(0), 3);
  const Term x = is_batch_major ? transpose(given, {1, 0, 2}) : given;
  const std::vector<ops::RecurrentScan> rules = rules_of(node, kKind);
  std::array<std::vector<Term>, 3> results;
  for (size_t direction = 0; direction < rules.size(); ++direction) {
    // A split checks the number of directions, which picking one would not.
    const auto own = [&](Term all, int64_t axis = 0) {
      return all ? squeeze(rules.size() == 1 ? all : split(all, axis, 2)[direction], {axis}) : all;
    };
    RecurrentCell cell{
        .rule = rules[direction],
        .input_weights = own(node.input(1)),
        .recurrent_weights = own(node.input(2)),
        .peepholes = kIsLstm ? own(node.optional_input(7)) : Term(),
        .hidden_state = own(with_rank(node.optional_input(5), 3), state_axis),
        .cell_state = kIsLstm ? own(with_rank(node.optional_input(6), 3), state_axis) : Term(),
        .resets_product = kKind == ScanCellKind::gru && node.flag("linear_before_reset")};
    if (kIsQuantized) take_quantized_weights(node, own, cell);
    if (const Term biases = own(node.optional_input(3))) {
      const Terms halves = split(biases, 0, 2);
      cell.input_bias = halves[0];
      cell.recurrent_bias = halves[1];
    }
    const RecurrentResults result = recurrent_layer(x, node.optional_input(4), cell);
    results[0].push_back(result.sequence);
    results[1].push_back(result.hidden_state);
    results[2].push_back(result.cell_state);
  }
  const Term sequence = stack(results[0], 1);
  return {is_batch_major ? transpose(sequence, {2, 0, 1, 3}) : sequence,
          stack(results[1], state_axis), kIsLstm ? stack(results[2], state_axis) : Term()};
}

constexpr std::array kRecurrentOperators = {
    LoweringRule{"GRU", recurrent<ScanCellKind::gru>},
    LoweringRule{"LSTM", recurrent<ScanCellKind::lstm>},
    LoweringRule{"RNN", recurrent<ScanCellKind::simple>},
    LoweringRule{"com.microsoft.DynamicQuantizeLSTM", recurrent<ScanCellKind::lstm, true>},
};

}  // namespace

std::span<const LoweringRule> recurrent_operators() { return kRecurrentOperators; }

}  // namespace ferrule::onnx
