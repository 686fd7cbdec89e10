#include "delegate/subgraph.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "base/fail.h"
#include "delegate/operator_options.h"
#include "formats/tflite/builtin_names.h"

namespace ferrule::compat {
namespace {

using litert::values_of;

std::vector<int32_t> copy_of(const litert::Ints* array) {
  return {values_of(array).begin(), values_of(array).end()};
}

/// The interpreter runs these itself, and offers the subgraphs that they call on their own.
bool calls_subgraphs(std::string_view name) {
  return name == "IF" || name == "WHILE" || name == "CALL_ONCE" || name == "STABLEHLO_COMPOSITE";
}

bool updates_state(std::string_view name) {
  return name.ends_with("LSTM") || name.ends_with("RNN") || name == "SVDF";
}

bool is_constant(const litert::Tensor& tensor) {
  return tensor.allocation == litert::Allocation::constant;
}

fb::IndexListUnion index_list(const litert::Ints* values) {
  fb::IndexListUnion list;
  if (values != nullptr) list.Set(fb::Int32ListT{.values = copy_of(values)});
  return list;
}

std::unique_ptr<fb::SparsityT> sparsity_of(const litert::Sparsity& given) {
  auto sparsity = std::make_unique<fb::SparsityT>();
  sparsity->order = copy_of(given.order);
  sparsity->blocked_axes = copy_of(given.blocked_axes);
  for (const litert::SparseAxis& axis :
       std::span(given.axes, static_cast<size_t>(given.axis_count))) {
    sparsity->axes.push_back(std::make_unique<fb::SparseAxisT>(
        fb::SparseAxisT{.is_compressed = static_cast<int8_t>(axis.is_compressed),
                        .dimension = axis.dimension,
                        .segments = index_list(axis.segments),
                        .indices = index_list(axis.indices)}));
  }
  return sparsity;
}

}  // namespace

/// Numbers the tensors of a description as its operators first mention them.
class Subgraph::Writer {
 public:
  Writer(const Subgraph& subgraph, const litert::Context& context)
      : subgraph_(subgraph), context_(context) {}

  void add_node(int32_t index) {
    if (!written_.insert(index).second) return;
    const auto& [code, given] = subgraph_.nodes_.at(index);
    fb::OperatorT op = given;
    for (int32_t& tensor : op.inputs) tensor = read(tensor);
    for (int32_t& tensor : op.intermediates) tensor = declare(tensor);
    for (int32_t& tensor : op.outputs) {
      if (tensor < 0 || context_.tensors[tensor].is_variable)
        fail(ErrorCode::unsupported, "it has no plain result");
      tensor = numbers_[tensor] = declare(tensor);
    }
    // The state stays in the interpreter's tensors, where the application can read and reset it.
    for (const int32_t tensor : given.inputs) {
      if (tensor < 0 || !context_.tensors[tensor].is_variable ||
          !updates_state(tflite::builtin_name(code.code)))
        continue;
      op.outputs.push_back(numbers_[tensor] = declare(tensor));
      variables_.insert(tensor);
    }
    description_.add_operator(code, std::move(op));
  }

  DescribedNodes finish(std::span<const int32_t> outputs) && {
    std::vector<int32_t> results;
    for (const int32_t tensor : outputs) results.push_back(numbers_.at(tensor));
    for (const int32_t tensor : variables_) results.push_back(numbers_.at(tensor));
    return {std::move(description_).load(input_numbers_, results),
            std::move(inputs_),
            {variables_.begin(), variables_.end()}};
  }

 private:
  int32_t read(int32_t tensor) {
    if (tensor < 0) return kNoTensor;
    if (const auto found = subgraph_.expansions_.find(tensor); found != subgraph_.expansions_.end())
      add_node(found->second);
    if (const auto found = numbers_.find(tensor); found != numbers_.end()) return found->second;
    const int32_t number = declare(tensor);
    if (!is_constant(context_.tensors[tensor])) {
      inputs_.push_back(tensor);
      input_numbers_.push_back(number);
    }
    return numbers_[tensor] = number;
  }

  int32_t declare(int32_t tensor) {
    const litert::Tensor& given = context_.tensors[tensor];
    if (given.type == litert::Type::resource || given.type == litert::Type::none)
      fail(ErrorCode::unsupported, "only the interpreter can read its tensors");
    fb::TensorT described;
    described.name = std::to_string(tensor);
    described.type = litert::file_type(given.type);
    described.shape = copy_of(given.dimensions);
    described.shape_signature = copy_of(given.signature);
    described.has_rank = true;
    described.quantization = quantization_of(given);
    if (given.sparsity != nullptr) described.sparsity = sparsity_of(*given.sparsity);
    const bool has_values = is_constant(given) && given.data != nullptr;
    return description_.add_tensor(std::move(described),
                                   {given.data, has_values ? given.byte_size : 0});
  }

  std::unique_ptr<fb::QuantizationT> quantization_of(const litert::Tensor& tensor) {
    const auto [scheme, parameters] = tensor.quantization;
    if (scheme == litert::Scheme::none || parameters == nullptr) return nullptr;
    auto result = std::make_unique<fb::QuantizationT>();
    if (scheme == litert::Scheme::affine) {
      const auto& [scales, zero_points, axis] =
          *static_cast<const litert::AffineQuantization*>(parameters);
      result->scales.assign(scales->values().begin(), scales->values().end());
      result->zero_points.assign(values_of(zero_points).begin(), values_of(zero_points).end());
      result->axis = axis;
    } else if (scheme == litert::Scheme::blocks) {
      const auto& [scales, zero_points, size, axis] =
          *static_cast<const litert::BlockQuantization*>(parameters);
      result->scheme.Set(
          fb::BlocksT{.scales = read(scales), .zero_points = read(zero_points), .size = size});
      result->axis = axis;
    } else {
      fail(ErrorCode::unsupported, "its quantization is unknown");
    }
    return result;
  }

  const Subgraph& subgraph_;
  const litert::Context& context_;
  Description description_;
  std::set<int32_t> written_;
  /// From the interpreter's number of a tensor to that of its latest value in the description.
  std::map<int32_t, int32_t> numbers_;
  std::vector<int32_t> inputs_;
  std::vector<int32_t> input_numbers_;
  std::set<int32_t> variables_;
};

Subgraph::Subgraph(litert::Context& context) {
  litert::Ints* plan = nullptr;
  if (context.get_plan(&context, &plan) != litert::Status::ok)
    fail(ErrorCode::invalid_argument, "the interpreter gave no list of its nodes");
  for (const int32_t index : copy_of(plan)) {
    litert::Node* node = nullptr;
    litert::Registration* kind = nullptr;
    if (context.get_node(&context, index, &node, &kind) != litert::Status::ok) continue;
    const std::string_view name = tflite::builtin_name(kind->code);
    if (calls_subgraphs(name)) continue;
    auto& [code, op] = nodes_[index];
    code = {.version = kind->version, .code = kind->code};
    op.inputs = copy_of(node->inputs);
    op.outputs = copy_of(node->outputs);
    op.intermediates = copy_of(node->intermediates);
    op.options = operator_options(name, node->options);
    if (name == "CUSTOM" && kind->custom_name != nullptr) {
      code.custom_name = kind->custom_name;
      op.custom_options.assign(node->custom_options,
                               node->custom_options + node->custom_options_size);
    }
    if (!accepts(context, index)) continue;
    accepted_.push_back(index);
    if ((name == "DEQUANTIZE" || name == "DENSIFY") &&
        (is_constant(context.tensors[op.inputs[0]]) || expansions_.contains(op.inputs[0])))
      expansions_[op.outputs[0]] = index;
  }
}

bool Subgraph::accepts(const litert::Context& context, int32_t index) const {
  try {
    describe(context, {&index, 1}, nodes_.at(index).op.outputs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

DescribedNodes Subgraph::describe(const litert::Context& context, std::span<const int32_t> nodes,
                                  std::span<const int32_t> outputs) const {
  Writer writer(*this, context);
  for (const int32_t index : nodes) writer.add_node(index);
  return std::move(writer).finish(outputs);
}

}  // namespace ferrule::compat
