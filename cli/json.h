// What commands print with --json. Only json.cc sees the JSON library, which is slow to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/shape.h"
#include "ferrule/tensor_info.h"

namespace ferrule::cli {

struct Json {
  using Array = std::vector<Json>;
  /// Members keep their order.
  using Object = std::vector<std::pair<std::string, Json>>;

  Json() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that objects can be written as literals.
  Json(bool truth) : value(truth) {}
  Json(std::integral auto number) : value(static_cast<int64_t>(number)) {}
  Json(std::floating_point auto number) : value(static_cast<double>(number)) {}
  Json(std::string text) : value(std::move(text)) {}
  Json(std::string_view text) : value(std::string(text)) {}
  Json(const char* text) : value(std::string(text)) {}
  Json(Array items) : value(std::move(items)) {}
  Json(Object members) : value(std::move(members)) {}
  Json(const Index& index) : value(Array(index.begin(), index.end())) {}
  Json(const Shape& shape) : Json(shape.extents()) {}
  template <typename T>
  Json(const std::vector<T>& items) : value(Array(items.begin(), items.end())) {}
  template <typename T>
  Json(const std::optional<T>& item) : Json(item ? Json(*item) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<std::nullptr_t, bool, int64_t, double, std::string, Array, Object> value;
};

/// Null when there is none.
Json to_json(const Quantization& quantization);

/// ASCII text. Invalid UTF-8 becomes U+FFFD, and a non-finite number "nan", "inf" or "-inf".
std::string serialize(const Json& json);

/// Prints a command's one object on standard output, with the schema number first.
void print_json(Json::Object members);

}  // namespace ferrule::cli
