// Elementwise operators and reductions.
#include <array>

#include "formats/tflite/source.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/quantization/fake_quant.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/segment.h"
#include "ops/reduction/sums.h"

namespace ferrule::tflite {
namespace {

using ops::BinaryKind;
using ops::ReduceKind;
using ops::Relation;
using ops::UnaryKind;

template <BinaryKind kKind, typename Options>
Op arithmetic(const Source& source) {
  return ops::Binary{kKind, activation(source.options<Options>().activation)};
}

template <BinaryKind kKind, typename Options>
Op sum(const Source& source) {
  const auto options = source.options<Options>();
  // The flag is on by default, yet LiteRT reads it as off when there are no options at all.
  const bool shifts = source.table<Options>() != nullptr && options.power_of_two_int16;
  return ops::Binary{kKind, activation(options.activation), shifts};
}

Op bucketize(const Source& source) {
  const auto* options = source.table<fb::Bucketize>();
  if (options == nullptr || options->boundaries() == nullptr) {
    fail(ErrorCode::invalid_model, "it has no list of boundaries");
  }
  return ops::Bucketize{source.reader.copy(options->boundaries())};
}

Op cumsum(const Source& source) {
  const auto options = source.options<fb::Cumsum>();
  return ops::CumulativeSum{.exclusive = options.exclusive, .reverse = options.reverse};
}

Op fake_quant(const Source& source) {
  const auto options = source.options<fb::FakeQuant>();
  if (options.narrow_range) {
    fail(ErrorCode::unsupported, "it has a narrow range, which only a converter can apply");
  }
  return ops::FakeQuant{options.min, options.max, options.bits};
}

Op gelu(const Source& source) {
  return ops::Unary{source.options<fb::Gelu>().approximate ? UnaryKind::gelu_tanh
                                                           : UnaryKind::gelu};
}

Op leaky_relu(const Source& source) {
  return ops::Unary{UnaryKind::leaky_relu, source.options<fb::LeakyRelu>().alpha};
}

template <ReduceKind kKind>
Op reduce(const Source& source) {
  return ops::Reduce{kKind, source.options<fb::Reduce>().keep_dims};
}

constexpr std::array kArithmeticOperators = {
    LoweringRule{"ABS", 5, plain<ops::Unary, UnaryKind::abs>},
    LoweringRule{"ADD", 6, sum<BinaryKind::add, fb::Add>},
    LoweringRule{"ADD_N", 1, plain<ops::AddN>},
    LoweringRule{"ARG_MAX", 3, plain<ops::ArgMax>},
    LoweringRule{"ARG_MIN", 3, plain<ops::ArgMax, /*smallest=*/true>},
    LoweringRule{"ATAN2", 1, plain<ops::Binary, BinaryKind::atan2>},
    LoweringRule{"BITWISE_XOR", 1, plain<ops::Binary, BinaryKind::bitwise_xor>},
    LoweringRule{"BUCKETIZE", 1, bucketize},
    LoweringRule{"CEIL", 1, plain<ops::Unary, UnaryKind::ceil>},
    LoweringRule{"COS", 2, plain<ops::Unary, UnaryKind::cos>},
    LoweringRule{"CUMSUM", 1, cumsum},
    LoweringRule{"DIV", 2, arithmetic<BinaryKind::div, fb::Div>},
    LoweringRule{"ELU", 1, plain<ops::Unary, UnaryKind::elu>},
    LoweringRule{"EQUAL", 5, plain<ops::Compare, Relation::equal>},
    LoweringRule{"EXP", 2, plain<ops::Unary, UnaryKind::exp>},
    LoweringRule{"FAKE_QUANT", 2, fake_quant},
    LoweringRule{"FLOOR", 1, plain<ops::Unary, UnaryKind::floor>},
    LoweringRule{"FLOOR_DIV", 3, plain<ops::Binary, BinaryKind::floor_div>},
    LoweringRule{"FLOOR_MOD", 2, plain<ops::Binary, BinaryKind::floor_mod>},
    LoweringRule{"GELU", 3, gelu},
    LoweringRule{"GREATER", 2, plain<ops::Compare, Relation::greater>},
    LoweringRule{"GREATER_EQUAL", 3, plain<ops::Compare, Relation::greater_equal>},
    LoweringRule{"HARD_SWISH", 1, plain<ops::Unary, UnaryKind::hard_swish>},
    LoweringRule{"LEAKY_RELU", 2, leaky_relu},
    LoweringRule{"LESS", 3, plain<ops::Compare, Relation::less>},
    LoweringRule{"LESS_EQUAL", 2, plain<ops::Compare, Relation::less_equal>},
    LoweringRule{"LOG", 2, plain<ops::Unary, UnaryKind::log>},
    LoweringRule{"LOGICAL_AND", 1, plain<ops::Binary, BinaryKind::logical_and>},
    LoweringRule{"LOGICAL_NOT", 1, plain<ops::Unary, UnaryKind::logical_not>},
    LoweringRule{"LOGICAL_OR", 1, plain<ops::Binary, BinaryKind::logical_or>},
    LoweringRule{"LOGISTIC", 3, plain<ops::Unary, UnaryKind::logistic>},
    LoweringRule{"MAXIMUM", 4, plain<ops::Binary, BinaryKind::maximum>},
    LoweringRule{"MEAN", 3, reduce<ReduceKind::mean>},
    LoweringRule{"MINIMUM", 4, plain<ops::Binary, BinaryKind::minimum>},
    LoweringRule{"MUL", 8, arithmetic<BinaryKind::mul, fb::Mul>},
    LoweringRule{"NEG", 1, plain<ops::Unary, UnaryKind::neg>},
    LoweringRule{"NOT_EQUAL", 4, plain<ops::Compare, Relation::not_equal>},
    LoweringRule{"POW", 1, plain<ops::Binary, BinaryKind::pow>},
    LoweringRule{"PRELU", 1, plain<ops::Binary, BinaryKind::prelu>},
    LoweringRule{"REDUCE_ALL", 1, reduce<ReduceKind::all>},
    LoweringRule{"REDUCE_ANY", 1, reduce<ReduceKind::any>},
    LoweringRule{"REDUCE_MAX", 3, reduce<ReduceKind::max>},
    LoweringRule{"REDUCE_MIN", 3, reduce<ReduceKind::min>},
    LoweringRule{"REDUCE_PROD", 2, reduce<ReduceKind::prod>},
    LoweringRule{"RELU", 3, plain<ops::Unary, UnaryKind::relu>},
    LoweringRule{"RELU6", 3, plain<ops::Unary, UnaryKind::relu6>},
    LoweringRule{"RELU_0_TO_1", 1, plain<ops::Unary, UnaryKind::relu_0_to_1>},
    LoweringRule{"RELU_N1_TO_1", 1, plain<ops::Unary, UnaryKind::relu_n1_to_1>},
    LoweringRule{"RIGHT_SHIFT", 1, plain<ops::Binary, BinaryKind::right_shift>},
    LoweringRule{"ROUND", 1, plain<ops::Unary, UnaryKind::round>},
    LoweringRule{"RSQRT", 3, plain<ops::Unary, UnaryKind::rsqrt>},
    LoweringRule{"SEGMENT_SUM", 1, plain<ops::SegmentReduce, ReduceKind::sum, /*sorted=*/true>},
    LoweringRule{"SELECT", 4, plain<ops::Select, /*by_rows=*/true>},
    LoweringRule{"SELECT_V2", 2, plain<ops::Select>},
    LoweringRule{"SIGN", 2, plain<ops::Unary, UnaryKind::sign>},
    LoweringRule{"SIN", 2, plain<ops::Unary, UnaryKind::sin>},
    LoweringRule{"SQRT", 2, plain<ops::Unary, UnaryKind::sqrt>},
    LoweringRule{"SQUARE", 1, plain<ops::Unary, UnaryKind::square>},
    LoweringRule{"SQUARED_DIFFERENCE", 2, plain<ops::Binary, BinaryKind::squared_difference>},
    LoweringRule{"SUB", 5, sum<BinaryKind::sub, fb::Sub>},
    LoweringRule{"SUM", 2, reduce<ReduceKind::sum>},
    LoweringRule{"TANH", 3, plain<ops::Unary, UnaryKind::tanh>},
    LoweringRule{"UNSORTED_SEGMENT_MAX", 1, plain<ops::SegmentReduce, ReduceKind::max>},
    LoweringRule{"UNSORTED_SEGMENT_MIN", 1, plain<ops::SegmentReduce, ReduceKind::min>},
    LoweringRule{"UNSORTED_SEGMENT_PROD", 1, plain<ops::SegmentReduce, ReduceKind::prod>},
    LoweringRule{"UNSORTED_SEGMENT_SUM", 1, plain<ops::SegmentReduce, ReduceKind::sum>},
};

}  // namespace

std::span<const LoweringRule> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace ferrule::tflite
