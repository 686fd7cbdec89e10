#include "formats/paddle/source.h"

#include <algorithm>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "formats/lowering/windows.h"
#include "ops/movement/concat.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule::paddle {
namespace {

/// Attributes that serve training, debugging, or the choice of a device or a kernel.
constexpr std::string_view kBookkeeping =
    "op_callstack op_device op_namescope op_role op_role_var struct_name stop_gradient persistable "
    "is_test place place_type force_cpu inplace infer_flags in_dtype use_cudnn use_gpudnn use_xpu "
    "use_mkldnn use_onednn mkldnn_data_type onednn_data_type use_quantizer use_addto "
    "exhaustive_search workspace_size_MB fuse_brelu_threshold with_quant_attr skip_quant";

bool is_empty(const Attribute& attribute) {
  if (const auto* list = std::get_if<Attribute::Integers>(&attribute.value)) return list->empty();
  const auto* text = std::get_if<std::string>(&attribute.value);
  return text != nullptr && text->empty();
}

/// Paddle 1 and 2 write out the switches of all their fused and quantized kernels, set to off.
bool is_off(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute.value)) return *text == "AnyLayout";
  if (const auto* list = std::get_if<Attribute::Integers>(&attribute.value)) {
    return *list == Attribute::Integers{0};
  }
  const auto* reals = std::get_if<Attribute::Reals>(&attribute.value);
  const bool is_scale = attribute.name.starts_with("Scale_") ||
                        attribute.name.starts_with("scale_") || attribute.name.ends_with("_scale");
  return reals != nullptr && *reals == Attribute::Reals{is_scale ? 1.0 : 0.0};
}

bool is_harmless(const Attribute& attribute) {
  static const std::vector<std::string_view> bookkeeping = split(kBookkeeping, ' ');
  return is_empty(attribute) || is_off(attribute) ||
         std::ranges::find(bookkeeping, attribute.name) != bookkeeping.end();
}

template <typename T>
T only(const std::vector<T>& values, Names names, const std::optional<T>& otherwise) {
  if (values.size() == 1) return values[0];
  if (values.empty() && otherwise) return *otherwise;
  fail(ErrorCode::invalid_model, "{} must be one value, not {}", names, values.size());
}

/// Far more values than any setting has. The limit keeps a large weight from being read once per
/// operator.
constexpr int64_t kMaxListed = 1024;

/// How many values `term` adds to a list that already has `before` of them. Throws past kMaxListed.
int64_t listed_count(Term term, size_t before, Names names) {
  const std::optional<Shape> shape = term.fixed_shape();
  if (!shape) fail(ErrorCode::unsupported, "the length of {} is known only during a run", names);
  if (shape->element_count() + static_cast<int64_t>(before) > kMaxListed) {
    fail(ErrorCode::over_limit, "{} is over the limit of {} values", names, kMaxListed);
  }
  return shape->element_count();
}

/// The JSON form stacks the numbers of a list that is partly computed, such as [batch, 0, 64].
std::vector<std::optional<int64_t>> known_elements(Term list, int64_t count) {
  std::vector<std::optional<int64_t>> known(static_cast<size_t>(count));
  const Node* node = list.builder().producer(list);
  if (node == nullptr || !node->op.is<ops::Concat>()) return known;
  if (node->inputs.size() != known.size()) return known;
  for (size_t i = 0; i < known.size(); ++i) {
    const Term part(list.builder(), node->inputs[i]);
    const std::optional<Shape> shape = part.fixed_shape();
    if (!shape || shape->element_count() != 1) return decltype(known)(known.size());
    if (const auto number = part.integers()) known[i] = number->front();
  }
  return known;
}

}  // namespace

Source::Source(lowering::Builder& builder, const Operator& op, std::vector<Input> inputs,
               std::span<const lowering::Output> outputs)
    : builder_(builder),
      op_(op),
      inputs_(std::move(inputs)),
      outputs_(outputs),
      attributes_read_(op.attributes.size()) {}

std::optional<DType> Source::declared_dtype() const {
  if (outputs_.empty() || !outputs_[0].declared) return std::nullopt;
  return outputs_[0].declared->dtype;
}

Index Source::declared_dimensions(Term input) const {
  const int rank = input.rank();
  Index dimensions = input.info().dimensions.value();
  for (const Input& slot : inputs_) {
    const auto found = std::ranges::find(slot.terms, input.id(), &Term::id);
    if (found == slot.terms.end()) continue;
    const std::optional<Index>& declared =
        slot.declared[static_cast<size_t>(found - slot.terms.begin())];
    for (int axis = 0; declared && declared->rank() == rank && axis < rank; ++axis) {
      if (dimensions[axis] == lowering::kFree) dimensions[axis] = (*declared)[axis];
    }
  }
  return dimensions;
}

Source::Found Source::find(Names names) {
  Found found;
  for (const std::string_view name : split(names, '|')) {
    if (const auto input = std::ranges::find(inputs_, name, &Input::name); input != inputs_.end()) {
      input->read = true;
      if (!found && !input->terms.empty()) found.input = &*input;
    }
    const auto attribute = std::ranges::find(op_.attributes, name, &Attribute::name);
    if (attribute == op_.attributes.end()) continue;
    attributes_read_[static_cast<size_t>(attribute - op_.attributes.begin())] = true;
    if (!found && !is_empty(*attribute)) found.attribute = &*attribute;
  }
  return found;
}

std::vector<Term> Source::inputs(Names names) {
  const Found found = find(names);
  if (found.input == nullptr) fail(ErrorCode::invalid_model, "the input {} is missing", names);
  return found.input->terms;
}

Term Source::input(Names names) { return only<Term>(inputs(names), names, {}); }

Term Source::optional_input(Names names) { return has(names) ? input(names) : Term(); }

template <typename T>
std::vector<T> Source::numbers(Names names) {
  const Found found = find(names);
  std::vector<T> all;
  if (found.input != nullptr) {
    for (const Term term : found.input->terms) {
      if (!term.is_constant()) fail(ErrorCode::unsupported, "{} must be a constant", names);
      listed_count(term, all.size(), names);
      const Tensor value = convert(*term.value(), dtype_of<T>());
      all.insert(all.end(), value.values<T>().begin(), value.values<T>().end());
    }
  } else if (found) {
    const auto* whole = std::get_if<Attribute::Integers>(&found.attribute->value);
    const auto* exact = std::get_if<std::vector<T>>(&found.attribute->value);
    if (exact != nullptr) return *exact;
    if (whole == nullptr) {
      fail(ErrorCode::invalid_model, "the attribute {} must hold {}", found.attribute->name,
           std::is_integral_v<T> ? "integers" : "numbers");
    }
    for (const int64_t number : *whole) all.push_back(static_cast<T>(number));
  }
  return all;
}

std::vector<int64_t> Source::integers(Names names, std::vector<int64_t> otherwise) {
  return has(names) ? numbers<int64_t>(names) : std::move(otherwise);
}

std::vector<double> Source::reals(Names names) { return numbers<double>(names); }

int64_t Source::integer(Names names, std::optional<int64_t> otherwise) {
  return only(integers(names), names, otherwise);
}

double Source::real(Names names, std::optional<double> otherwise) {
  return only(reals(names), names, otherwise);
}

Tensor Source::values(Names names, DType dtype) {
  const auto converted = [&]<typename T>(const std::vector<T>& list) {
    return convert(Tensor::from_values<T>({std::ssize(list)}, list), dtype);
  };
  const Attribute* attribute = find(names).attribute;
  // A double would round a large int64.
  const bool whole =
      attribute != nullptr && std::holds_alternative<Attribute::Integers>(attribute->value);
  return whole ? converted(integers(names)) : converted(reals(names));
}

std::string_view Source::text(Names names) {
  const Found found = find(names);
  if (!found) return {};
  const auto* text =
      found.attribute == nullptr ? nullptr : std::get_if<std::string>(&found.attribute->value);
  if (text == nullptr) fail(ErrorCode::invalid_model, "{} must be a text", names);
  return *text;
}

size_t Source::choice(Names names, std::initializer_list<std::string_view> choices) {
  const std::string_view given = text(names);
  if (given.empty()) return 0;
  const auto match = std::ranges::find(choices, given);
  if (match == choices.end()) {
    fail(ErrorCode::unsupported, "{} = {} is not implemented", find(names).attribute->name,
         quote(given));
  }
  return static_cast<size_t>(match - choices.begin());
}

DType Source::dtype(Names names, std::optional<DType> otherwise) {
  const Attribute* attribute = find(names).attribute;
  const bool named = attribute != nullptr && std::holds_alternative<std::string>(attribute->value);
  const bool undefined = named ? text(names).starts_with("Undefined") : integer(names, -1) == -1;
  if (undefined && otherwise) return *otherwise;
  const TensorType type{named ? type_with_name(text(names)) : type_with_code(integer(names))};
  if (!type.info()) fail(ErrorCode::unsupported, "its result {}", type.problem());
  return *type.element->dtype;
}

bool Source::channels_last() {
  return choice("data_format|data_layout",
                {"NCHW", "AnyLayout", "NC", "NCL", "NCDHW", "NHWC", "NLC", "NDHWC"}) >= 5;
}

Term Source::image(Names names) {
  const Term x = input(names);
  if (x.rank() < 3) fail(ErrorCode::invalid_model, "its input has only {} axes", x.rank());
  return channels_last() ? lowering::channels_first(x) : x;
}

Term Source::in_own_layout(Term x) { return channels_last() ? lowering::channels_last(x) : x; }

Operand Source::number(Names names, DType dtype, std::optional<double> otherwise) {
  if (find(names).input == nullptr || input(names).is_constant()) return real(names, otherwise);
  return lowering::cast(lowering::reshape(input(names), {}), dtype);
}

IntList Source::list(Names names) {
  IntList parts;
  const Input* given = find(names).input;
  if (given == nullptr) {
    for (const int64_t number : integers(names)) parts.emplace_back(number);
    return parts;
  }
  for (Term term : given->terms) {
    if (term.has_rank() && !term.fixed_shape()) {
      // The list's length decides a rank, so it must stay as declared. The reshape checks that.
      const Index declared = declared_dimensions(term);
      const std::vector<int64_t> shape(declared.begin(), declared.end());
      if (std::ranges::count(shape, lowering::kFree) == 0) term = lowering::reshape(term, {shape});
    }
    const int64_t count = listed_count(term, parts.size(), names);
    if (const auto fixed = term.integers()) {
      parts.insert(parts.end(), fixed->begin(), fixed->end());
      continue;
    }
    Term flat = lowering::cast(term, DType::int64);
    if (flat.rank() > 1) flat = lowering::reshape(flat, {count});
    const std::vector<std::optional<int64_t>> known = known_elements(term, count);
    for (int64_t i = 0; i < count; ++i) {
      if (const std::optional<int64_t>& number = known[static_cast<size_t>(i)]) {
        parts.emplace_back(*number);
      } else {
        parts.emplace_back(flat.rank() == 0 ? flat : lowering::pick(flat, 0, i));
      }
    }
  }
  return parts;
}

void Source::expect_all_read() const {
  std::string unread;
  const auto add = [&](std::string_view kind, const std::string& name) {
    unread += fmt::format("{}the {} {}", unread.empty() ? "" : ", ", kind, quote(name));
  };
  for (const Input& input : inputs_) {
    if (!input.read && !input.terms.empty()) add("input", input.name);
  }
  for (size_t i = 0; i < op_.attributes.size(); ++i) {
    const Attribute& attribute = op_.attributes[i];
    if (!attributes_read_[i] && !is_harmless(attribute)) add("attribute", attribute.name);
  }
  if (!unread.empty()) fail(ErrorCode::unsupported, "not implemented: {}", unread);
}

Term as_term(lowering::Builder& builder, const ListPart& part) {
  return part.term ? part.term : builder.integer(part.numbers.at(0));
}

const LoweringRule* find_rule(Dialect dialect, std::string_view type) {
  using Table = std::unordered_map<std::string_view, const LoweringRule*>;
  const auto index = [](std::string_view LoweringRule::* types) {
    Table table;
    for (const auto area : {activation_operators(), arithmetic_operators(), generating_operators(),
                            layer_operators(), movement_operators(), reduction_operators(),
                            resize_operators(), shape_operators(), window_operators()}) {
      for (const LoweringRule& entry : area) {
        for (const std::string_view name : split(entry.*types, ' ')) {
          if (!name.empty()) table.emplace(name, &entry);
        }
      }
    }
    return table;
  };
  static const Table of_protobuf = index(&LoweringRule::protobuf_types);
  static const Table of_json = index(&LoweringRule::json_types);
  // The JSON form marks an operator that works in place with an underscore.
  if (dialect == Dialect::json && type.ends_with('_')) type.remove_suffix(1);
  const Table& table = dialect == Dialect::json ? of_json : of_protobuf;
  const auto entry = table.find(type);
  return entry == table.end() ? nullptr : entry->second;
}

}  // namespace ferrule::paddle
