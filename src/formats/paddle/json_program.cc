// Reads the JSON form of a Paddle program. The keys are short: "#" is a kind, "%" a value's number,
// "TT" its type and "D" data; an operator has inputs "I", outputs "O" and attributes "A", each a
// name "N" with a value "AT". A kind starts with its dialect: "0." is built in, and "1." has the
// operators that compute.
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "formats/paddle/description.h"

namespace ferrule::paddle {
namespace {

using Json = nlohmann::json;

/// The parsed tree takes ten times the memory of the text.
constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kMaxDepth = 256;

/// Builds the tree in place of the library's own builder, which has no limit on depth. A Json also
/// allocates in its destructor unless it is empty, which would end the process just when memory has
/// run out: so no value is replaced, and the tree is emptied from its leaves.
class Document final : public nlohmann::json_sax<Json> {
 public:
  ~Document() override { dismantle(root_); }  // NOLINT(bugprone-exception-escape)

  const Json& parse(std::string_view text) {
    size_ = text.size();
    Json::sax_parse(text, this);
    return root_;
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return add(nullptr); }  // JSON text has none.
  bool start_object(size_t /*count*/) override { return open(Json::value_t::object); }
  bool start_array(size_t /*count*/) override { return open(Json::value_t::array); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (open_.back()->contains(name)) {
      fail(ErrorCode::invalid_model, "the model is damaged: its JSON repeats the key {}",
           quote(name));
    }
    newest_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(size_t at, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail(ErrorCode::invalid_model,
         "the model file is truncated or damaged: its JSON breaks off at byte {} of {}",
         std::min(at, size_), size_);
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) newest_ = &open_.back()->emplace_back();
    *newest_ = std::move(value);
    return true;
  }

  bool open(Json::value_t kind) {
    if (open_.size() == kMaxDepth) {
      fail(ErrorCode::over_limit, "the JSON is nested deeper than the limit of {}", kMaxDepth);
    }
    add(Json(kind));
    open_.push_back(newest_);
    return true;
  }

  static void dismantle(Json& json) {
    if (!json.is_structured()) return;
    for (Json& part : json) dismantle(part);
    json.clear();
  }

  Json root_;
  Json* newest_ = &root_;
  /// The arrays and objects that have not ended yet.
  std::vector<Json*> open_;
  size_t size_ = 0;
};

const std::string& text_of(const Json& json) { return json.get_ref<const std::string&>(); }
const Json::array_t& list_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }
const std::string& kind_of(const Json& json) { return text_of(json.at("#")); }

int64_t integer_of(const Json& json) {
  if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
  if (!json.is_number_integer()) {
    fail(ErrorCode::invalid_model, "the model is damaged: a {} stands in place of an integer",
         json.is_number() ? "fraction" : json.type_name());
  }
  return json.get<int64_t>();
}

TensorType read_type(const Json& json) {
  if (kind_of(json) != "0.t_dtensor") return {};
  const Json& data = json.at("D");
  TensorType type{.element = type_with_name(kind_of(data.at(0)))};
  for (const Json& dimension : list_of(data.at(1)))
    type.dimensions.push_back(integer_of(dimension));
  return type;
}

/// The numbers of an attribute, as reals and, as long as all are whole, as integers.
struct Numbers {
  Attribute::Integers integers;
  Attribute::Reals reals;

  /// False if `json` holds anything but numbers.
  bool add(const Json& json) {
    if (json.is_number_float()) {
      reals.push_back(json.get<double>());
    } else if (json.is_number() || json.is_boolean()) {
      integers.push_back(integer_of(json));
      reals.push_back(static_cast<double>(integers.back()));
    } else if (json.is_array()) {
      for (const Json& element : json) {
        if (!add(element)) return false;
      }
    } else if (json.contains("VD")) {
      return add_non_finite(text_of(json.at("VD")));
    } else if (json.contains("D")) {
      // A scalar is the name of its type, then its value.
      return add(kind_of(json) == "1.a_scalar" ? json.at("D").at(1) : json.at("D"));
    } else {
      return false;
    }
    return true;
  }

  bool add_non_finite(std::string_view name) {
    using Limits = std::numeric_limits<double>;
    if (name != "NaN" && name != "INF" && name != "-INF") return false;
    const double infinity = name == "INF" ? Limits::infinity() : -Limits::infinity();
    reals.push_back(name == "NaN" ? Limits::quiet_NaN() : infinity);
    return true;
  }
};

Attribute read_attribute(const Json& json) {
  Attribute attribute{.name = text_of(json.at("N"))};
  const Json& value = json.at("AT");
  if (value.contains("D") && value.at("D").is_string()) {
    attribute.value = text_of(value.at("D"));
  } else if (Numbers numbers; numbers.add(value)) {
    if (numbers.integers.size() == numbers.reals.size()) {
      attribute.value = std::move(numbers.integers);
    } else {
      attribute.value = std::move(numbers.reals);
    }
  }
  return attribute;
}

/// The data of an attribute in the list `key` of `op`, or null.
const Json* find_attribute(const Json& op, const char* key, std::string_view name) {
  if (!op.contains(key)) return nullptr;
  for (const Json& attribute : list_of(op.at(key))) {
    if (text_of(attribute.at("N")) == name) return &attribute.at("AT").at("D");
  }
  return nullptr;
}

const Json& attribute_of(const Json& op, std::string_view name) {
  const Json* data = find_attribute(op, "A", name);
  if (data == nullptr) {
    fail(ErrorCode::invalid_model, "{} lacks its attribute {}", quote(kind_of(op)), quote(name));
  }
  return *data;
}

/// Turns values, each made once, into variables. A value may be a list of tensors, which is only
/// ever put together and taken apart, so that it needs no variable of its own.
class JsonBlockReader {
 public:
  explicit JsonBlockReader(size_t file_size) : operands_left_(file_size) {}

  Description read(const Json& block) && {
    program_.dialect = Dialect::json;
    for (const Json& op : list_of(block.at("ops"))) add(op);
    program_.outputs = in_order(std::move(fetches_));
    return std::move(program_);
  }

 private:
  void add(const Json& op) {
    const std::string& kind = kind_of(op);
    if (kind == "p") {
      const bool persistable = !op.contains("OA") || integer_of(op.at("OA").at(0)) != 0;
      define_named(op.at("O"), text_of(op.at("A").at(3)), persistable);
    } else if (kind == "1.data" || kind == "1.feed") {
      add_input(op);
    } else if (kind == "1.fetch") {
      add_output(op, integer_of(attribute_of(op, "col")), text_of(attribute_of(op, "name")));
    } else if (kind == "0.combine") {
      VariableIds parts;
      for (const Json& input : list_of(op.at("I"))) parts.push_back(only(operand(input)));
      alias(op.at("O").at(0), std::move(parts));
    } else if (kind == "0.split") {
      const VariableIds parts = operand(op.at("I").at(0));
      for (size_t i = 0; i < parts.size(); ++i) alias(op.at("O").at(i), {parts[i]});
    } else if (kind == "0.slice") {
      const VariableIds parts = operand(op.at("I").at(0));
      const auto index = static_cast<size_t>(integer_of(attribute_of(op, "index")));
      alias(op.at("O").at(0), index < parts.size() ? VariableIds{parts[index]} : VariableIds{});
    } else if (kind != "0.shadow_output") {
      add_operator(op, kind);
    }
  }

  void add_input(const Json& op) {
    const Json* flags = find_attribute(op, "OA", "persistable");
    const bool stored = flags != nullptr && integer_of(flags->at(0).at("D")) != 0;
    const size_t id = define_named(op.at("O").at(0), text_of(attribute_of(op, "name")), stored);
    if (!stored) program_.inputs.push_back(id);
  }

  void add_output(const Json& op, int64_t column, const std::string& name) {
    const size_t id = only(operand(op.at("I").at(0)));
    fetches_.push_back({column, id});
    if (program_.variables[id].name.starts_with('%')) program_.variables[id].name = name;
  }

  void add_operator(const Json& json, const std::string& kind) {
    Operator op{.type = kind.starts_with("1.") ? kind.substr(2) : kind};
    for (const Json& input : list_of(json.at("I"))) op.inputs.push_back({{}, operand(input)});
    for (const Json& item : list_of(json.at("A"))) op.attributes.push_back(read_attribute(item));
    // The result of an operator that works in place is an input under a second number. A batch norm
    // updates only its statistics, and only in training.
    const size_t target = op.type == "assign_out_" ? 1 : 0;
    const bool in_place =
        op.type.ends_with('_') && !op.type.ends_with("batch_norm_") && target < op.inputs.size();
    for (const Json& output : list_of(json.at("O"))) {
      const bool shared = in_place && op.outputs.empty();
      op.outputs.push_back({{}, shared ? op.inputs[target].variables : new_variables(output)});
      alias(output, op.outputs.back().variables);
    }
    program_.add(std::move(op));
  }

  size_t define_named(const Json& result, const std::string& name, bool stored) {
    const size_t id = program_.add(Variable{name, read_type(result.at("TT")), stored});
    alias(result, {id});
    return id;
  }

  VariableIds new_variables(const Json& result) {
    const std::string name = fmt::format("%{}", integer_of(result.at("%")));
    const Json& type = result.at("TT");
    if (kind_of(type) != "0.t_vec") return {program_.add(Variable{name, read_type(type)})};
    VariableIds parts;
    for (const Json& part : list_of(type.at("D"))) {
      parts.push_back(
          program_.add(Variable{fmt::format("{}.{}", name, parts.size()), read_type(part)}));
    }
    return parts;
  }

  void alias(const Json& result, VariableIds variables) {
    values_[integer_of(result.at("%"))] = std::move(variables);
  }

  VariableIds operand(const Json& json) {
    const int64_t number = integer_of(json.at("%"));
    if (number == 0) return {};
    const auto value = values_.find(number);
    if (value == values_.end()) {
      fail(ErrorCode::invalid_model, "value %{} is read before any operator makes it", number);
    }
    if (value->second.size() > operands_left_) {
      fail(ErrorCode::over_limit, "the operators have more operands than the file has bytes");
    }
    operands_left_ -= value->second.size();
    return value->second;
  }

  static size_t only(const VariableIds& variables) {
    if (variables.size() != 1) {
      fail(ErrorCode::invalid_model, "{} tensors stand in place of one", variables.size());
    }
    return variables[0];
  }

  Description program_;
  std::unordered_map<int64_t, VariableIds> values_;
  std::vector<Port> fetches_;
  /// Limits the total number of operands. A long list that many operators read would otherwise take
  /// quadratic memory.
  size_t operands_left_;
};

}  // namespace

bool is_json_program(std::string_view text) noexcept {
  const size_t start = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return start != std::string_view::npos && text[start] == '{' &&
         text.find("\"base_code\"") != std::string_view::npos;
}

Description read_json_program(std::string_view text) {
  if (text.size() > kMaxBytes) {
    fail(ErrorCode::over_limit, "the JSON has {} bytes, over the limit of {}", text.size(),
         kMaxBytes);
  }
  try {
    Document document;
    const Json& json = document.parse(text);
    if (text_of(json.at("base_code").at("magic")) != "pir") {
      fail(ErrorCode::invalid_model, "this JSON is not a Paddle program: its magic is not \"pir\"");
    }
    const Json& block = json.at("program").at("regions").at(0).at("blocks").at(0);
    return JsonBlockReader(text.size()).read(block);
  } catch (const Json::exception& error) {
    fail(ErrorCode::invalid_model, "the model is damaged: {}",
         quote(std::string_view(error.what()).substr(0, 200)));
  }
}

}  // namespace ferrule::paddle
