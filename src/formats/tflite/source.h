// What the files that translate operators have in common.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "ferrule/op_options.h"
#include "formats/tflite/reader.h"
#include "graph/graph.h"
#include "ops/quantization/dynamic_range.h"
#include "ops/spatial/window.h"

namespace ferrule::tflite {

/// The file's operator that is being translated, and the node that it becomes.
///
/// A variable among its inputs has been replaced by the variable's value, and for each, in order,
/// the node has one more output after the file's, of the same type and shape: the new value.
struct Source {
  Reader& reader;
  const fb::Operator& op;
  const Graph& graph;
  Node& node;

  /// The operator's options. As in LiteRT, missing ones, or those of another operator, read as the
  /// defaults.
  template <typename Options>
  typename Options::NativeTableType options() const {
    typename Options::NativeTableType values;
    if (const Options* stored = table<Options>()) stored->UnPackTo(&values);
    return values;
  }

  /// The stored options; null if there are none. Throws at a field that was added to the format
  /// after our schema.
  template <typename Options>
  const Options* table() const {
    if (op.options_type() != fb::OptionsTraits<Options>::enum_value) return nullptr;
    if (op.options() == nullptr) return nullptr;
    const auto* raw = static_cast<const flatbuffers::Table*>(op.options());
    const size_t end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(raw->GetVTable());
    const auto known =
        static_cast<flatbuffers::voffset_t>(Options::MiniReflectTypeTable()->num_elems);
    reader.count_copy(end);
    for (size_t slot = flatbuffers::FieldIndexToOffset(known); slot + 1 < end; slot += 2) {
      if (raw->CheckField(static_cast<flatbuffers::voffset_t>(slot))) {
        fail(ErrorCode::unsupported, "it sets an option that is newer than Ferrule");
      }
    }
    return static_cast<const Options*>(op.options());
  }

  /// The bytes that a custom operator has for options.
  std::span<const std::byte> custom_options() const;
  /// The tensors that carry only the scales of values inside the operator.
  std::vector<TensorInfo> intermediates() const;

  /// Null for an input that is left out.
  const TensorInfo* input(size_t i) const {
    if (i >= node.inputs.size() || node.inputs[i] == TensorId::none) return nullptr;
    return &graph.info(node.inputs[i]);
  }

  /// For options that repeat how many operands there are.
  void expect_count(int32_t stated, size_t actual) const {
    if (std::cmp_not_equal(stated, actual)) {
      fail(ErrorCode::invalid_model, "its options speak of {} parts and it has {}", stated, actual);
    }
  }

  std::vector<int64_t> integers(const flatbuffers::Vector<int32_t>* stored) const {
    const std::vector<int32_t> values = reader.copy(stored);
    return {values.begin(), values.end()};
  }
};

/// Throws `unsupported` for an activation that is not a kind of ReLU.
Activation activation(fb::Activation stored);

/// Translates the `asymmetric_quantize_inputs` option.
inline ops::InputRange input_range(bool is_asymmetric) {
  return is_asymmetric ? ops::InputRange::asymmetric : ops::InputRange::symmetric;
}

template <typename Options>
ops::Window window(const Options& options) {
  if (options.padding != fb::Padding::same && options.padding != fb::Padding::valid) {
    fail(ErrorCode::unsupported, "its padding, number {}, is neither SAME nor VALID",
         static_cast<int>(options.padding));
  }
  ops::Window result{
      .stride = {options.stride_y, options.stride_x},
      .padding = options.padding == fb::Padding::same ? Padding::same : Padding::valid};
  if constexpr (requires { options.dilation_x; }) {
    result.dilation = {options.dilation_y, options.dilation_x};
  }
  return result;
}

/// For an operator whose options, if it has any, only repeat the types of its tensors.
template <typename OpType, auto... kAttributes>
Op plain(const Source& /*source*/) {
  return OpType{kAttributes...};
}

/// How one type of operator becomes an op: a row of the tables below.
struct LoweringRule {
  std::string_view name;
  /// The newest version whose meaning is known. Most versions only add element types, which each op
  /// checks for itself.
  int32_t max_version;
  Op (*translate)(const Source&);
};

/// The builtin operators, by area.
std::span<const LoweringRule> arithmetic_operators();
std::span<const LoweringRule> control_operators();
std::span<const LoweringRule> layer_operators();
std::span<const LoweringRule> movement_operators();
std::span<const LoweringRule> recurrent_operators();
std::span<const LoweringRule> signal_operators();
/// The custom operators that Ferrule has, by their names.
std::span<const LoweringRule> custom_operators();

}  // namespace ferrule::tflite
