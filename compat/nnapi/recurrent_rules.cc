// The recurrent layers. Their state comes in and goes out as operands. The importer takes such a
// layer with the new states after its results, and NNAPI mostly lists them before.
#include <array>
#include <utility>

#include "base/fail.h"
#include "nnapi/operations.h"

namespace ferrule::compat::nnapi {
namespace {

constexpr size_t kLstmState = 18;
constexpr size_t kLstmTensors = 20;

fb::Activation cell_activation(const Translator& op, size_t i) {
  constexpr int32_t kTanh = 4;
  constexpr int32_t kSigmoid = 6;
  if (op.integer(i) == kSigmoid)
    fail(ErrorCode::unsupported, "a cell's activation cannot be the sigmoid");
  return op.integer(i) == kTanh ? fb::Activation::tanh : fused_activation(op, i);
}

/// The results of a layer that may or may not list its new states after its `count` own.
std::vector<int32_t> results_and_states(Translator& op, size_t count, size_t first_state,
                                        size_t states) {
  std::vector<int32_t> outputs;
  outputs.reserve(count + states);
  for (size_t i = 0; i < count + states; ++i)
    outputs.push_back(i < op.output_count() ? op.result(i)
                                            : op.temporary(op.input(first_state + i - count)));
  return outputs;
}

/// An LSTM's tensors, and the weights of its layer norms from `first_norm` on.
std::vector<int32_t> lstm_inputs(Translator& op, size_t first_norm) {
  std::vector<int32_t> inputs = op.tensors(0, kLstmTensors);
  for (const int32_t weights : op.tensors(first_norm, first_norm + 4)) inputs.push_back(weights);
  return inputs;
}

void rnn(std::string_view name, Translator& op) {
  op.emit(name, op.tensors(0, 5), {op.result(1), op.result(0)},
          as_options(fb::RnnT{.activation = cell_activation(op, 5)}));
}

void svdf(std::string_view name, Translator& op) {
  op.emit(name, op.tensors(0, 5), {op.result(1), op.result(0)},
          as_options(fb::SvdfT{{}, op.integer(5), cell_activation(op, 6)}));
}

void sequence_rnn(std::string_view name, Translator& op) {
  op.emit(name, op.tensors(0, 5), results_and_states(op, 1, 4, 1),
          as_options(fb::SequenceRnnT{{}, op.integer(6) != 0, cell_activation(op, 5)}));
}

void lstm(std::string_view name, Translator& op) {
  // The first output is scratch, whose values mean nothing.
  const std::vector<uint32_t>& scratch = op.output(0).dimensions;
  const std::vector<int32_t> shape(scratch.begin(), scratch.end());
  op.emit("FILL", {op.constant(shape), op.scalar(op.output(0), std::array<std::byte, 4>{})},
          {op.result(0)});
  op.emit(name, lstm_inputs(op, 23), {op.result(3), op.result(1), op.result(2)},
          as_options(fb::LstmT{{}, cell_activation(op, 20), op.real(21), op.real(22)}));
}

void sequence_lstm(std::string_view name, Translator& op) {
  op.emit(name, lstm_inputs(op, 24), results_and_states(op, 1, kLstmState, 2),
          as_options(fb::SequenceLstmT{
              {}, cell_activation(op, 20), op.real(21), op.real(22), op.flag(23)}));
}

void two_way_lstm(std::string_view name, Translator& op) {
  for (size_t i = 53; i < op.input_count(); ++i) {
    if (op.has(i)) fail(ErrorCode::unsupported, "a bidirectional LSTM cannot have layer norms");
  }
  const bool merges = op.flag(51);
  if (op.output_count() % 4 != (merges ? 1U : 2U))
    fail(ErrorCode::invalid_model, "a bidirectional LSTM has the wrong number of outputs");
  op.emit(name, op.tensors(0, 48), results_and_states(op, merges ? 1 : 2, 35, 4),
          as_options(fb::TwoWayLstmT{
              {}, cell_activation(op, 48), op.real(49), op.real(50), merges, op.flag(52)}));
}

/// The scales of the values inside the cell are scalars here, and tensors without values in a file.
void quantized_lstm(std::string_view name, Translator& op) {
  std::vector<int32_t> inner;
  Operand gate = op.input(kLstmState + 1);
  for (size_t i = 26; i < 30; ++i) {
    gate.scales = {op.real(i)};
    inner.push_back(op.temporary(gate));
  }
  Operand hidden = op.input(0);
  hidden.zero_point = op.integer(30);
  hidden.scales = {op.real(31)};
  inner.push_back(op.temporary(hidden));
  op.emit(name, lstm_inputs(op, kLstmTensors), {op.result(2), op.result(0), op.result(1)},
          as_options(fb::LstmT{{}, fb::Activation::tanh, op.real(24), op.real(25)}),
          std::move(inner));
}

constexpr std::array kRecurrentRules = {
    Rule{16, "LSTM", "T{20}IFF(T{4})?>SSSS", lstm},
    Rule{24, "RNN", "T{5}I>SS", rnn},
    Rule{27, "SVDF", "T{5}II>SS", svdf},
    Rule{42, "BIDIRECTIONAL_SEQUENCE_LSTM", "T{48}IFFBBT{8}>SS?(S{4})?", two_way_lstm},
    Rule{92, "UNIDIRECTIONAL_SEQUENCE_LSTM", "T{20}IFFBT{4}>S(SS)?", sequence_lstm},
    Rule{93, "UNIDIRECTIONAL_SEQUENCE_RNN", "T{5}II>SS?", sequence_rnn},
    Rule{95, "LSTM", "T{24}F{6}IF>STS", quantized_lstm},
};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace ferrule::compat::nnapi
