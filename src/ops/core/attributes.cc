#include "ops/core/attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"

namespace ferrule {
namespace {

struct ValuePrinter {
  static constexpr size_t kMaxListLength = 16;

  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }

  /// A value that came from a float32 is printed as one: 0.1 rather than 0.10000000149011612.
  std::string operator()(double value) const {
    const bool is_float32 =
        std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) == value;
    return is_float32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  }

  /// Anything but a plain word is quoted, since it may come from a model file.
  std::string operator()(const std::string& value) const {
    const bool is_word =
        !value.empty() &&
        value.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
    return is_word ? value : quote(value);
  }

  template <typename Number>
  std::string operator()(const std::vector<Number>& values) const {
    std::string text = "[";
    for (size_t i = 0; i < std::min(values.size(), kMaxListLength); ++i) {
      if (i > 0) text += ", ";
      text += (*this)(values[i]);
    }
    if (values.size() > kMaxListLength) text += fmt::format(", ... {} in all", values.size());
    return text + "]";
  }
};

}  // namespace

void Attributes::add(std::string_view name, Size2d size) {
  add(name, std::array{size.height, size.width});
}

void Attributes::append(std::string_view name, Attribute::Value value) {
  list_.push_back({std::string(name), std::move(value)});
}

const Attribute::Value* Attributes::find(std::string_view name) const noexcept {
  const auto found = std::ranges::find(list_, name, &Attribute::name);
  return found == list_.end() ? nullptr : &found->value;
}

std::string to_string(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes) {
    text +=
        fmt::format("{}{}={}", text.empty() ? "" : ", ", name, std::visit(ValuePrinter{}, value));
  }
  return text;
}

namespace ops {

std::string_view enumerator_name(Activation value) noexcept {
  // clang-format off
  switch (value) {
    case Activation::none:         return "none";
    case Activation::relu:         return "relu";
    case Activation::relu6:        return "relu6";
    case Activation::relu_n1_to_1: return "relu_n1_to_1";
  }
  // clang-format on
  return {};
}

std::string_view enumerator_name(Padding value) noexcept {
  // clang-format off
  switch (value) {
    case Padding::valid: return "valid";
    case Padding::same:  return "same";
  }
  // clang-format on
  return {};
}

std::string_view enumerator_name(Sampling value) noexcept {
  // clang-format off
  switch (value) {
    case Sampling::legacy:        return "legacy";
    case Sampling::align_corners: return "align_corners";
    case Sampling::half_pixel:    return "half_pixel";
  }
  // clang-format on
  return {};
}

}  // namespace ops
}  // namespace ferrule
