// The operations on tensors of any rank.
#include <array>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "nnapi/operations.h"

namespace ferrule::compat::nnapi {
namespace {

std::vector<int32_t> all_results(Translator& op) {
  std::vector<int32_t> outputs;
  outputs.reserve(op.output_count());
  for (size_t i = 0; i < op.output_count(); ++i) outputs.push_back(op.result(i));
  return outputs;
}

/// For an operation that has the same operands in a file.
void same(std::string_view name, Translator& op) {
  op.emit(name, op.tensors(0, op.input_count()), all_results(op));
}

/// Where a file's operator would leave no axis, NNAPI keeps one of size 1.
void emit_keeping_an_axis(std::string_view name, Translator& op, std::vector<int32_t> inputs,
                          fb::OptionsUnion options) {
  const bool is_single = op.output().dimensions == std::vector<uint32_t>{1};
  const int32_t result = is_single ? op.temporary(op.output()) : op.result();
  op.emit(name, std::move(inputs), {result}, std::move(options));
  if (is_single) op.emit("RESHAPE", {result, op.constant({1})}, {op.result()});
}

void expect_last_axis(const Translator& op, size_t i) {
  if (op.has(i) && op.integer(i) != -1 && op.integer(i) != std::ssize(op.input(0).dimensions) - 1)
    fail(ErrorCode::unsupported, "it works only along the last axis");
}

void expect_one(const Translator& op, size_t i) {
  if (op.real(i) != 1) fail(ErrorCode::unsupported, "its factor must be 1");
}

template <typename Options>
void activated(std::string_view name, Translator& op) {
  const size_t last = op.input_count() - 1;
  op.emit(name, op.tensors(0, last), {op.result()},
          as_options(Options{.activation = fused_activation(op, last)}));
}

void concatenation(std::string_view name, Translator& op) {
  const size_t last = op.input_count() - 1;
  op.emit(name, op.tensors(0, last), {op.result()},
          as_options(fb::ConcatT{.axis = op.integer(last)}));
}

void l2_normalization(std::string_view name, Translator& op) {
  expect_last_axis(op, 1);
  op.emit(name, {op.tensor(0)}, {op.result()});
}

void response_normalization(std::string_view name, Translator& op) {
  expect_last_axis(op, 5);
  op.emit(name, {op.tensor(0)}, {op.result()},
          as_options(fb::ResponseNormT{{}, op.integer(1), op.real(2), op.real(3), op.real(4)}));
}

void softmax(std::string_view name, Translator& op) {
  expect_last_axis(op, 2);
  op.emit(name, {op.tensor(0)}, {op.result()}, as_options(fb::SoftmaxT{.beta = op.real(1)}));
}

/// For LOG_SOFTMAX and ELU, which in a file have neither a factor nor an axis.
void with_factor(std::string_view name, Translator& op) {
  expect_one(op, 1);
  expect_last_axis(op, 2);
  op.emit(name, {op.tensor(0)}, {op.result()});
}

void reduce(std::string_view name, Translator& op) {
  const bool keeps = op.input(2).kind == Kind::boolean ? op.flag(2) : op.integer(2) > 0;
  emit_keeping_an_axis(name, op, op.tensors(0, 2), as_options(fb::ReduceT{.keep_dims = keeps}));
}

template <typename Options>
void search(std::string_view name, Translator& op) {
  emit_keeping_an_axis(name, op, op.tensors(0, 2), as_options(Options{.output_type = kInt32}));
}

void squeeze(std::string_view name, Translator& op) {
  emit_keeping_an_axis(
      name, op, {op.tensor(0)},
      as_options(fb::SqueezeT{.axes = op.has(1) ? op.integers(1) : std::vector<int32_t>()}));
}

void strided_slice(std::string_view name, Translator& op) {
  const auto mask = [&](size_t i) { return static_cast<uint32_t>(op.integer(i)); };
  emit_keeping_an_axis(
      name, op, op.tensors(0, 4),
      as_options(fb::StridedSliceT{
          .begin_mask = mask(4), .end_mask = mask(5), .shrink_axis_mask = mask(6)}));
}

void transpose(std::string_view name, Translator& op) {
  std::vector<int32_t> reversed(op.input(0).dimensions.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  op.emit(name, {op.tensor(0), op.has(1) ? op.tensor(1) : op.constant(reversed)}, {op.result()});
}

void gather(std::string_view name, Translator& op) {
  op.emit(name, {op.tensor(0), op.tensor(2)}, {op.result()},
          as_options(fb::GatherT{.axis = op.integer(1)}));
}

/// The value for a quantized tensor is an int32 here, and of the tensor's own type in a file.
void pad_with_value(std::string_view name, Translator& op) {
  if (op.input(0).scales.empty()) return same(name, op);
  const std::array stored = {static_cast<std::byte>(op.integer(2))};
  op.emit(name, {op.tensor(0), op.tensor(1), op.scalar(op.input(0), stored)}, {op.result()});
}

void split(std::string_view name, Translator& op) {
  op.emit(name, {op.tensor(1), op.tensor(0)}, all_results(op),
          as_options(fb::SplitT{.count = op.integer(2)}));
}

constexpr std::array kTensorRules = {
    Rule{0, "ADD", "SSI>S", activated<fb::AddT>},
    Rule{2, "CONCATENATION", "S+I>S", concatenation},
    Rule{6, "DEQUANTIZE", "S>T", same},
    Rule{7, "EMBEDDING_LOOKUP", "ST>T", same},
    Rule{8, "FLOOR", "S>S", same},
    Rule{9, "FULLY_CONNECTED", "STTI>S", activated<fb::FullyConnectedT>},
    Rule{10, "HASHTABLE_LOOKUP", "SST>TT", same},
    Rule{11, "L2_NORMALIZATION", "SI?>S", l2_normalization},
    Rule{13, "LOCAL_RESPONSE_NORMALIZATION", "SIFFFI?>S", response_normalization},
    Rule{14, "LOGISTIC", "S>S", same},
    Rule{18, "MUL", "SSI>S", activated<fb::MulT>},
    Rule{19, "RELU", "S>S", same},
    Rule{20, "RELU_N1_TO_1", "S>S", same},
    Rule{21, "RELU6", "S>S", same},
    Rule{22, "RESHAPE", "ST>S", same},
    Rule{25, "SOFTMAX", "SFI?>S", softmax},
    Rule{28, "TANH", "S>S", same},
    Rule{30, "DIV", "SSI>S", activated<fb::DivT>},
    Rule{31, "MEAN", "STI>S", reduce},
    Rule{32, "PAD", "ST>S", same},
    Rule{34, "SQUEEZE", "ST>S", squeeze},
    Rule{35, "STRIDED_SLICE", "STTTIII>S", strided_slice},
    Rule{36, "SUB", "SSI>S", activated<fb::SubT>},
    Rule{37, "TRANSPOSE", "ST>S", transpose},
    Rule{38, "ABS", "S>S", same},
    Rule{39, "ARG_MAX", "SI>T", search<fb::ArgMaxT>},
    Rule{40, "ARG_MIN", "SI>T", search<fb::ArgMinT>},
    Rule{45, "CAST", "S>T", same},
    Rule{48, "EQUAL", "SS>T", same},
    Rule{49, "EXP", "S>S", same},
    Rule{50, "EXPAND_DIMS", "SI>S", same},
    Rule{51, "GATHER", "SIT>S", gather},
    Rule{53, "GREATER", "SS>T", same},
    Rule{54, "GREATER_EQUAL", "SS>T", same},
    Rule{58, "LESS", "SS>T", same},
    Rule{59, "LESS_EQUAL", "SS>T", same},
    Rule{60, "LOG", "S>S", same},
    Rule{61, "LOGICAL_AND", "SS>S", same},
    Rule{62, "LOGICAL_NOT", "S>S", same},
    Rule{63, "LOGICAL_OR", "SS>S", same},
    Rule{64, "LOG_SOFTMAX", "SFI>S", with_factor},
    Rule{65, "MAXIMUM", "SS>S", same},
    Rule{66, "MINIMUM", "SS>S", same},
    Rule{67, "NEG", "S>S", same},
    Rule{68, "NOT_EQUAL", "SS>T", same},
    Rule{69, "PADV2", "ST(I|F)>S", pad_with_value},
    Rule{70, "POW", "SS>S", same},
    Rule{71, "PRELU", "SS>S", same},
    Rule{72, "QUANTIZE", "S>T", same},
    Rule{75, "REDUCE_ALL", "STB>S", reduce},
    Rule{76, "REDUCE_ANY", "STB>S", reduce},
    Rule{77, "REDUCE_MAX", "STB>S", reduce},
    Rule{78, "REDUCE_MIN", "STB>S", reduce},
    Rule{79, "REDUCE_PROD", "STB>S", reduce},
    Rule{80, "SUM", "STB>S", reduce},
    Rule{83, "RSQRT", "S>S", same},
    Rule{84, "SELECT", "STT>T", same},
    Rule{85, "SIN", "S>S", same},
    Rule{86, "SLICE", "STT>S", same},
    Rule{87, "SPLIT", "SII>S+", split},
    Rule{88, "SQRT", "S>S", same},
    Rule{89, "TILE", "ST>S", same},
    Rule{90, "TOPK_V2", "SI>ST", same},
    Rule{98, "ELU", "SF>S", with_factor},
    Rule{99, "HARD_SWISH", "S>S", same},
    Rule{100, "FILL", "S(I|F)>T", same},
    Rule{101, "RANK", "S>I", same},
};

}  // namespace

std::span<const Rule> tensor_rules() { return kTensorRules; }

}  // namespace ferrule::compat::nnapi
