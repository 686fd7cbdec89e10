// An op's attributes as a list of names and typed values, for code that does not know the op type:
// such as messages and graph dumps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "ferrule/op_options.h"

namespace ferrule {

struct Attribute {
  /// An enumerator is held as its name.
  using Value =
      std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;

  /// In lower snake case, and unique among the attributes of one op.
  std::string name;
  Value value;
};

/// The attributes of one op, in the order in which the op lists them.
class Attributes {
 public:
  /// Takes a bool, a number, a string, or a range of numbers.
  template <typename T>
  void add(std::string_view name, const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      append(name, value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      append(name, static_cast<Widened<T>>(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      append(name, std::string(value));
    } else {
      using Element = Widened<std::remove_cvref_t<decltype(*value.begin())>>;
      append(name, std::vector<Element>(value.begin(), value.end()));
    }
  }
  /// An empty optional is left out.
  template <typename T>
  void add(std::string_view name, const std::optional<T>& value) {
    if (value) add(name, *value);
  }
  /// As the list [height, width].
  void add(std::string_view name, Size2d size);

  /// The value of the attribute called `name`, or null if there is none.
  const Attribute::Value* find(std::string_view name) const noexcept;

  bool empty() const noexcept { return list_.empty(); }
  size_t size() const noexcept { return list_.size(); }
  const Attribute& operator[](size_t i) const noexcept { return list_[i]; }
  auto begin() const noexcept { return list_.begin(); }
  auto end() const noexcept { return list_.end(); }

 private:
  template <typename Number>
  using Widened = std::conditional_t<std::is_integral_v<Number>, int64_t, double>;

  void append(std::string_view name, Attribute::Value value);

  std::vector<Attribute> list_;
};

/// Such as `axis=1, new_axis=false`. It is meant for people, so long lists are shortened.
std::string to_string(const Attributes& attributes);

namespace ops {

// The names of the public enums' values. Every other enum has its overload in its own module.
std::string_view enumerator_name(Activation value) noexcept;
std::string_view enumerator_name(Padding value) noexcept;
std::string_view enumerator_name(Sampling value) noexcept;

}  // namespace ops
}  // namespace ferrule
