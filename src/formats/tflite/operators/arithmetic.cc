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
    Translation{"ABS", 5, plain<ops::Unary, UnaryKind::abs>},
    Translation{"ADD", 6, sum<BinaryKind::add, fb::Add>},
    Translation{"ADD_N", 1, plain<ops::AddN>},
    Translation{"ARG_MAX", 3, plain<ops::ArgMax>},
    Translation{"ARG_MIN", 3, plain<ops::ArgMax, /*smallest=*/true>},
    Translation{"ATAN2", 1, plain<ops::Binary, BinaryKind::atan2>},
    Translation{"BITWISE_XOR", 1, plain<ops::Binary, BinaryKind::bitwise_xor>},
    Translation{"BUCKETIZE", 1, bucketize},
    Translation{"CEIL", 1, plain<ops::Unary, UnaryKind::ceil>},
    Translation{"COS", 2, plain<ops::Unary, UnaryKind::cos>},
    Translation{"CUMSUM", 1, cumsum},
    Translation{"DIV", 2, arithmetic<BinaryKind::div, fb::Div>},
    Translation{"ELU", 1, plain<ops::Unary, UnaryKind::elu>},
    Translation{"EQUAL", 5, plain<ops::Compare, Relation::equal>},
    Translation{"EXP", 2, plain<ops::Unary, UnaryKind::exp>},
    Translation{"FAKE_QUANT", 2, fake_quant},
    Translation{"FLOOR", 1, plain<ops::Unary, UnaryKind::floor>},
    Translation{"FLOOR_DIV", 3, plain<ops::Binary, BinaryKind::floor_div>},
    Translation{"FLOOR_MOD", 2, plain<ops::Binary, BinaryKind::floor_mod>},
    Translation{"GELU", 3, gelu},
    Translation{"GREATER", 2, plain<ops::Compare, Relation::greater>},
    Translation{"GREATER_EQUAL", 3, plain<ops::Compare, Relation::greater_equal>},
    Translation{"HARD_SWISH", 1, plain<ops::Unary, UnaryKind::hard_swish>},
    Translation{"LEAKY_RELU", 2, leaky_relu},
    Translation{"LESS", 3, plain<ops::Compare, Relation::less>},
    Translation{"LESS_EQUAL", 2, plain<ops::Compare, Relation::less_equal>},
    Translation{"LOG", 2, plain<ops::Unary, UnaryKind::log>},
    Translation{"LOGICAL_AND", 1, plain<ops::Binary, BinaryKind::logical_and>},
    Translation{"LOGICAL_NOT", 1, plain<ops::Unary, UnaryKind::logical_not>},
    Translation{"LOGICAL_OR", 1, plain<ops::Binary, BinaryKind::logical_or>},
    Translation{"LOGISTIC", 3, plain<ops::Unary, UnaryKind::logistic>},
    Translation{"MAXIMUM", 4, plain<ops::Binary, BinaryKind::maximum>},
    Translation{"MEAN", 3, reduce<ReduceKind::mean>},
    Translation{"MINIMUM", 4, plain<ops::Binary, BinaryKind::minimum>},
    Translation{"MUL", 8, arithmetic<BinaryKind::mul, fb::Mul>},
    Translation{"NEG", 1, plain<ops::Unary, UnaryKind::neg>},
    Translation{"NOT_EQUAL", 4, plain<ops::Compare, Relation::not_equal>},
    Translation{"POW", 1, plain<ops::Binary, BinaryKind::pow>},
    Translation{"PRELU", 1, plain<ops::Binary, BinaryKind::prelu>},
    Translation{"REDUCE_ALL", 1, reduce<ReduceKind::all>},
    Translation{"REDUCE_ANY", 1, reduce<ReduceKind::any>},
    Translation{"REDUCE_MAX", 3, reduce<ReduceKind::max>},
    Translation{"REDUCE_MIN", 3, reduce<ReduceKind::min>},
    Translation{"REDUCE_PROD", 2, reduce<ReduceKind::prod>},
    Translation{"RELU", 3, plain<ops::Unary, UnaryKind::relu>},
    Translation{"RELU6", 3, plain<ops::Unary, UnaryKind::relu6>},
    Translation{"RELU_0_TO_1", 1, plain<ops::Unary, UnaryKind::relu_0_to_1>},
    Translation{"RELU_N1_TO_1", 1, plain<ops::Unary, UnaryKind::relu_n1_to_1>},
    Translation{"RIGHT_SHIFT", 1, plain<ops::Binary, BinaryKind::right_shift>},
    Translation{"ROUND", 1, plain<ops::Unary, UnaryKind::round>},
    Translation{"RSQRT", 3, plain<ops::Unary, UnaryKind::rsqrt>},
    Translation{"SEGMENT_SUM", 1, plain<ops::SegmentReduce, ReduceKind::sum, /*sorted=*/true>},
    Translation{"SELECT", 4, plain<ops::Select, /*by_rows=*/true>},
    Translation{"SELECT_V2", 2, plain<ops::Select>},
    Translation{"SIGN", 2, plain<ops::Unary, UnaryKind::sign>},
    Translation{"SIN", 2, plain<ops::Unary, UnaryKind::sin>},
    Translation{"SQRT", 2, plain<ops::Unary, UnaryKind::sqrt>},
    Translation{"SQUARE", 1, plain<ops::Unary, UnaryKind::square>},
    Translation{"SQUARED_DIFFERENCE", 2, plain<ops::Binary, BinaryKind::squared_difference>},
    Translation{"SUB", 5, sum<BinaryKind::sub, fb::Sub>},
    Translation{"SUM", 2, reduce<ReduceKind::sum>},
    Translation{"TANH", 3, plain<ops::Unary, UnaryKind::tanh>},
    Translation{"UNSORTED_SEGMENT_MAX", 1, plain<ops::SegmentReduce, ReduceKind::max>},
    Translation{"UNSORTED_SEGMENT_MIN", 1, plain<ops::SegmentReduce, ReduceKind::min>},
    Translation{"UNSORTED_SEGMENT_PROD", 1, plain<ops::SegmentReduce, ReduceKind::prod>},
    Translation{"UNSORTED_SEGMENT_SUM", 1, plain<ops::SegmentReduce, ReduceKind::sum>},
};

}  // namespace

std::span<const Translation> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace ferrule::tflite
