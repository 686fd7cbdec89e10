// Sequences and optionals.
#include <algorithm>
#include <array>

#include "formats/lowering/arithmetic.h"
#include "formats/lowering/movement.h"
#include "formats/onnx/subgraphs.h"
#include "formats/onnx/tensor_lists.h"

namespace ferrule::onnx {
namespace {

using namespace lowering;  // NOLINT(google-build-using-namespace)

Terms sequence_empty(Source& node) {
  return make_list(node.builder(), node.dtype("dtype", DType::float32), {});
}
Terms sequence_construct(Source& node) {
  return make_list(node.builder(), node.input(0).dtype(), node.inputs());
}
Terms sequence_length(Source& node) { return list_count(node.input(0)); }
Terms sequence_at(Source& node) { return list_element(node.input(0), node.input(1)); }
Terms sequence_insert(Source& node) {
  return insert_tensor(node.input(0), node.input(1), node.optional_input(2));
}
Terms sequence_erase(Source& node) { return erase_tensor(node.input(0), node.optional_input(1)); }
Terms concat_from_sequence(Source& node) {
  return join_list(node.input(0), node.integer("axis"), node.flag("new_axis"));
}

/// Parts of one size, of which the last may be smaller.
Term sizes_of_parts(Term length, Term size) {
  const Term count = (length + size - 1) / size;
  // The reshape tells the builder the count, if that is fixed.
  return reshape(minimum(length - iota(count) * size, size), {count});
}

Terms split_to_sequence(Source& node) {
  const Term x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Term given = node.optional_input(1);
  const Term size = given ? cast(given, DType::int64) : node.builder().integer(1);
  // The standard ignores keepdims beside a size. ONNX Runtime does not beside a scalar one, and
  // PyTorch's export of unbind relies on that.
  const bool drops_axis =
      !node.flag("keepdims", true) && size.rank() == 0 && size.number().value_or(1) == 1;
  if (size.rank() == 0 && size.number().value_or(1) < 1)
    fail(ErrorCode::invalid_model, "its parts have no positive size");
  return split_to_list(x, axis, size.rank() == 0 ? sizes_of_parts(dimension(x, axis), size) : size,
                       drops_axis);
}

/// The body's results for the tensors at `position` of the lists among `operands`.
Terms map_once(Source& node, const NameScope& scope, Terms operands, Term position) {
  for (Term& operand : operands) {
    if (is_list(operand)) operand = list_element(operand, position);
  }
  Terms results = add_body(scope, parse_graph(node.graph("body")), operands);
  expect_results(results, node.output_count());
  return results;
}

Terms map_fixed_lists(Source& node, const Terms& operands, int64_t count) {
  Builder& builder = node.builder();
  std::vector<Terms> columns(node.output_count());
  for (int64_t i = 0; i < count; ++i) {
    builder.charge(node.graph("body").size());
    const Terms results =
        map_once(node, node.scope().for_inlined_subgraph(), operands, builder.integer(i));
    for (size_t j = 0; j < results.size(); ++j) columns[j].push_back(results[j]);
  }
  Terms lists;
  for (const Terms& column : columns)
    lists.push_back(make_list(builder, column[0].dtype(), column));
  return lists;
}

Terms sequence_map(Source& node) {
  Builder& builder = node.builder();
  const Terms operands = node.inputs();
  // The longest, so that the run fails on a list that is shorter.
  Term count = list_count(node.input(0));
  for (const Term operand : operands) {
    if (is_list(operand)) count = maximum(count, list_count(operand));
  }
  if (const double fixed = count.number().value_or(0); fixed > 0) {
    return map_fixed_lists(node, operands, static_cast<int64_t>(fixed));
  }
  LoopWriter writer(node, node.scope(), count, builder.scalar(1, DType::boolean));
  for (const Term operand : operands) writer.carry(operand, operand.info());
  for (size_t i = 0; i < node.output_count(); ++i) writer.extend({});
  const Terms all = writer.finish([&](const NameScope& scope, const Terms& arguments) {
    Terms results(arguments.begin() + 1, arguments.end());
    for (const Term result :
         map_once(node, scope, Terms(arguments.begin() + 2, arguments.end()), arguments[0])) {
      results.push_back(make_list(scope.builder(), result.dtype(), result));
    }
    return results;
  });
  return Terms(all.begin() + std::ssize(operands), all.end());
}

Terms make_optional(Source& node) {
  using enum ValueType::Kind;
  Builder& builder = node.builder();
  if (const Term x = node.optional_input(0)) {
    node.ignore("type");
    return is_list(x) ? as_kind(x, optional_sequence)
                      : as_kind(make_list(builder, x.dtype(), x), optional_tensor);
  }
  const PartialInfo type = node.type("type");
  if (!type.contents) return as_kind(make_list(builder, type.dtype, {}), optional_tensor);
  const Contents absent{.type = {optional_sequence, type.contents->type.element}, .is_empty = true};
  return builder.with_contents(builder.integers({-1}), list_info(absent).contents);
}

bool is_of_kind(Term x, ValueType::Kind kind) {
  return is_list(x) && x.contents()->type.kind == kind;
}

Terms optional_has_element(Source& node) {
  const Term x = node.optional_input(0);
  if (!is_list(x)) return node.builder().scalar(x ? 1 : 0, DType::boolean);
  return list_count(x) >= (is_of_kind(x, ValueType::Kind::optional_tensor) ? 1 : 0);
}

Terms optional_get_element(Source& node) {
  Builder& builder = node.builder();
  const Term x = node.input(0);
  if (is_of_kind(x, ValueType::Kind::optional_tensor)) return list_element(x, builder.integer(0));
  if (!is_of_kind(x, ValueType::Kind::optional_sequence)) return x;
  if (builder.elements(x) != nullptr) return as_kind(x, ValueType::Kind::sequence);
  // Appending nothing fails for a sequence that is absent.
  return append_records(x, records_of(builder, {}), *x.contents());
}

constexpr std::array kSequenceOperators = {
    LoweringRule{"ConcatFromSequence", concat_from_sequence},
    LoweringRule{"Optional", make_optional},
    LoweringRule{"OptionalGetElement", optional_get_element},
    LoweringRule{"OptionalHasElement", optional_has_element},
    LoweringRule{"SequenceAt", sequence_at},
    LoweringRule{"SequenceConstruct", sequence_construct},
    LoweringRule{"SequenceEmpty", sequence_empty},
    LoweringRule{"SequenceErase", sequence_erase},
    LoweringRule{"SequenceInsert", sequence_insert},
    LoweringRule{"SequenceLength", sequence_length},
    LoweringRule{"SequenceMap", sequence_map},
    LoweringRule{"SplitToSequence", split_to_sequence},
};

}  // namespace

std::span<const LoweringRule> sequence_operators() { return kSequenceOperators; }

}  // namespace ferrule::onnx
