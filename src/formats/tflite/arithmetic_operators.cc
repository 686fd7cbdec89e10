// Elementwise operators and reductions.
#include <array>

#include "formats/tflite/source.h"
#include "ops/binary.h"
#include "ops/reduce.h"
#include "ops/unary.h"

namespace ferrule::tflite {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

template <BinaryKind kKind, typename Options>
Op arithmetic(const Source& source) {
  return ops::Binary{kKind, activation(source.options<Options>().activation)};
}

Op leaky_relu(const Source& source) {
  return ops::Unary{UnaryKind::leaky_relu, source.options<fb::LeakyRelu>().alpha};
}

template <ops::ReduceKind kKind>
Op reduce(const Source& source) {
  return ops::Reduce{kKind, source.options<fb::Reduce>().keep_dims};
}

constexpr std::array kOperators = {
    Translation{"ABS", 5, plain<ops::Unary, UnaryKind::abs>},
    Translation{"ADD", 6, arithmetic<BinaryKind::add, fb::Add>},
    Translation{"ARG_MAX", 3, plain<ops::ArgMax>},
    Translation{"DIV", 2, arithmetic<BinaryKind::div, fb::Div>},
    Translation{"FLOOR_DIV", 3, plain<ops::Binary, BinaryKind::floor_div>},
    Translation{"HARD_SWISH", 1, plain<ops::Unary, UnaryKind::hard_swish>},
    Translation{"LEAKY_RELU", 2, leaky_relu},
    Translation{"LOGISTIC", 3, plain<ops::Unary, UnaryKind::logistic>},
    Translation{"MAXIMUM", 4, plain<ops::Binary, BinaryKind::maximum>},
    Translation{"MEAN", 3, reduce<ops::ReduceKind::mean>},
    Translation{"MINIMUM", 4, plain<ops::Binary, BinaryKind::minimum>},
    Translation{"MUL", 8, arithmetic<BinaryKind::mul, fb::Mul>},
    Translation{"PRELU", 1, plain<ops::Binary, BinaryKind::prelu>},
    Translation{"REDUCE_MAX", 3, reduce<ops::ReduceKind::max>},
    Translation{"RELU", 3, plain<ops::Unary, UnaryKind::relu>},
    Translation{"RELU6", 3, plain<ops::Unary, UnaryKind::relu6>},
    Translation{"SQRT", 2, plain<ops::Unary, UnaryKind::sqrt>},
    Translation{"SUB", 5, arithmetic<BinaryKind::sub, fb::Sub>},
    Translation{"SUM", 2, reduce<ops::ReduceKind::sum>},
    Translation{"TANH", 3, plain<ops::Unary, UnaryKind::tanh>},
};

}  // namespace

std::span<const Translation> arithmetic_operators() { return kOperators; }

}  // namespace ferrule::tflite
