#include "json.h"

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace ferrule::cli {
namespace {

constexpr int kSchema = 1;

using Document = nlohmann::ordered_json;

struct ToDocument {
  Document operator()(const auto& scalar) const { return scalar; }
  Document operator()(double number) const {
    if (std::isfinite(number)) return number;
    if (std::isnan(number)) return "nan";
    return number > 0 ? "inf" : "-inf";
  }
  Document operator()(const Json::Array& items) const {
    Document array = Document::array();
    for (const Json& item : items) array.push_back(std::visit(*this, item.value));
    return array;
  }
  Document operator()(const Json::Object& members) const {
    Document object = Document::object();
    for (const auto& [key, member] : members) object[key] = std::visit(*this, member.value);
    return object;
  }
};

}  // namespace

Json to_json(const Quantization& quantization) {
  if (quantization.empty()) return {};
  return Json::Object{{"scales", quantization.scales},
                      {"zero_points", quantization.zero_points},
                      {"axis", quantization.axis}};
}

std::string serialize(const Json& json) {
  return std::visit(ToDocument(), json.value)
      .dump(2, ' ', /*ensure_ascii=*/true, Document::error_handler_t::replace);
}

void print_json(Json::Object members) {
  members.emplace(members.begin(), "schema", kSchema);
  std::puts(serialize(std::move(members)).c_str());
}

}  // namespace ferrule::cli
