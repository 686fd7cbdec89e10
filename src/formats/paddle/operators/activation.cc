// Functions of one tensor.
#include <array>

#include "formats/paddle/source.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;
using ops::UnaryKind;

template <UnaryKind kKind>
Terms plain(Source& source) {
  return unary(kKind, source.input());
}

Terms relu6(Source& source) { return clamp(source.input(), 0, source.real("threshold", 6)); }

Terms hard_tanh(Source& source) {
  return clamp(source.input(), source.real("t_min", 0), source.real("t_max", 24));
}

Terms leaky_relu(Source& source) {
  const auto slope = static_cast<float>(source.real("alpha|negative_slope", 0.02));
  return unary(UnaryKind::leaky_relu, source.input(), slope);
}

Terms hard_sigmoid(Source& source) {
  return clamp(source.input() * source.real("slope", 0.2) + source.real("offset", 0.5), 0, 1);
}

Terms hard_swish(Source& source) {
  const Term x = source.input();
  const double threshold = source.real("threshold", 6);
  const double scale = source.real("scale", 6);
  const double offset = source.real("offset", 3);
  if (threshold == 6 && scale == 6 && offset == 3) return unary(UnaryKind::hard_swish, x);
  return x * clamp(x + offset, 0, threshold) / scale;
}

Terms swish(Source& source) {
  const Term x = source.input();
  const double beta = source.real("beta", 1);
  return x * logistic(beta == 1 ? x : x * beta);
}

Terms gelu(Source& source) {
  return unary(source.flag("approximate") ? UnaryKind::gelu_tanh : UnaryKind::gelu, source.input());
}

Term softplus_up_to(Term x, double threshold) { return select(x > threshold, x, softplus(x)); }

Terms scaled_softplus(Source& source) {
  const double beta = source.real("beta", 1);
  return softplus_up_to(source.input() * beta, source.real("threshold", 20)) / beta;
}

Terms mish(Source& source) {
  const Term x = source.input();
  return x * tanh(softplus_up_to(x, source.real("threshold|lambda", 20)));
}

Term elu_of(Term x, double alpha) {
  const Term unit = unary(UnaryKind::elu, x);
  return alpha == 1 ? unit : select(x > 0, x, unit * alpha);
}

Terms elu(Source& source) { return elu_of(source.input(), source.real("alpha", 1)); }

Terms selu(Source& source) {
  return elu_of(source.input(), source.real("alpha")) * source.real("scale");
}

Terms softsign(Source& source) { return source.input() / (abs(source.input()) + 1); }

Terms reciprocal(Source& source) { return 1 / source.input(); }

Terms prelu(Source& source) {
  enum Mode : size_t { kAll, kChannel, kElement };
  const Term x = source.input();
  const size_t mode = source.choice("mode", {"all", "channel", "element"});
  const bool channels_last = source.channels_last();
  Term slopes = source.input("Alpha");
  if (mode == kAll) slopes = reshape(slopes, {});
  if (mode == kElement) slopes = reshape(slopes, {dimensions(x, 1)});
  if (mode == kChannel) {
    const int after = channels_last ? 0 : x.rank() - 1 - x.axis(1);
    slopes = reshape(slopes, {-1, std::vector<int64_t>(static_cast<size_t>(after), 1)});
  }
  return binary(ops::BinaryKind::prelu, x, slopes);
}

Terms dropout(Source& source) {
  source.ignore("Seed|seed|fix_seed");
  const double dropped = source.real("dropout_prob|p", 0.5);
  if (!source.flag("is_test", true) && dropped != 0) {
    fail(ErrorCode::unsupported, "it drops values at random; save the model after eval()");
  }
  const bool scales_now =
      source.choice("dropout_implementation|mode", {"downgrade_in_infer", "upscale_in_train"}) == 0;
  return scales_now && dropped != 0 ? source.input() * (1 - dropped) : identity(source.input());
}

constexpr auto kActivationOperators = std::to_array<LoweringRule>({
    {"abs", "abs", plain<UnaryKind::abs>},
    {"brelu", "hardtanh", hard_tanh},
    {"ceil", "ceil", plain<UnaryKind::ceil>},
    {"cos", "cos", plain<UnaryKind::cos>},
    {"dropout", "dropout", dropout, "X Seed p"},
    {"elu", "elu", elu},
    {"erf", "erf", plain<UnaryKind::erf>},
    {"exp", "exp", plain<UnaryKind::exp>},
    {"floor", "floor", plain<UnaryKind::floor>},
    {"gelu", "gelu", gelu},
    {"hard_sigmoid", "hardsigmoid", hard_sigmoid},
    {"hard_swish", "hardswish", hard_swish},
    {"leaky_relu", "leaky_relu", leaky_relu},
    {"log", "log", plain<UnaryKind::log>},
    {"logical_not", "logical_not", plain<UnaryKind::logical_not>},
    {"mish", "mish", mish},
    {"prelu", "prelu", prelu, "X Alpha"},
    {"reciprocal", "reciprocal", reciprocal},
    {"relu", "relu", plain<UnaryKind::relu>},
    {"relu6", "relu6", relu6},
    {"rsqrt", "rsqrt", plain<UnaryKind::rsqrt>},
    {"selu", "selu", selu},
    {"sigmoid", "sigmoid", plain<UnaryKind::logistic>},
    {"sign", "sign", plain<UnaryKind::sign>},
    {"sin", "sin", plain<UnaryKind::sin>},
    {"softplus", "softplus", scaled_softplus},
    {"softsign", "softsign", softsign},
    {"sqrt", "sqrt", plain<UnaryKind::sqrt>},
    {"square", "square", plain<UnaryKind::square>},
    {"swish silu", "swish silu", swish},
    {"tanh", "tanh", plain<UnaryKind::tanh>},
});

}  // namespace

std::span<const LoweringRule> activation_operators() { return kActivationOperators; }

}  // namespace ferrule::paddle
