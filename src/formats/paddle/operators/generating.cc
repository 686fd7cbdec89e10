// Operators that make a tensor from a shape and a few values.
#include <algorithm>
#include <array>

#include "formats/paddle/source.h"
#include "ops/movement/generate.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule::paddle {
namespace {

using namespace lowering;

DType result_dtype(Source& source) { return source.dtype("dtype", DType::float32); }

/// The one value of a fill. Its text is exact, where the number beside it may be a float32.
Tensor listed_value(Source& source, DType dtype) {
  const std::string_view text = source.text("str_value");
  Tensor value = source.values("value", dtype);
  if (const auto whole = parse_number<int64_t>(text)) {
    value = convert(Tensor::from_values<int64_t>({1}, {*whole}), dtype);
  } else if (const auto real = parse_number<double>(text)) {
    value = convert(Tensor::from_values<double>({1}, {*real}), dtype);
  } else if (!text.empty()) {
    fail(ErrorCode::invalid_model, "str_value is {}, which is not a number", quote(text));
  }
  if (value.element_count() == 0) return {dtype, {}};
  return Tensor::from_bytes({dtype, {}}, value.bytes());
}

Term fill_value(Source& source, DType dtype) {
  const Term given = source.optional_input("ValueTensor");
  if (!given) return source.builder().constant(listed_value(source, dtype));
  source.ignore("str_value|value");
  return cast(reshape(given, {}), dtype);
}

Terms fill_constant(Source& source) {
  return fill(source.list("ShapeTensor|ShapeTensorList|shape"),
              fill_value(source, result_dtype(source)));
}

Terms fill_like(Source& source) {
  const Term x = source.input();
  return fill({dimensions(x)}, fill_value(source, source.dtype("dtype", x.dtype())));
}

Terms fill_batch_like(Source& source) {
  IntList shape = source.list("shape");
  const int64_t axis = source.integer("output_dim_idx", 0);
  if (axis < 0 || axis >= std::ssize(shape)) {
    fail(ErrorCode::invalid_model, "output_dim_idx is {}, and the shape has {} axes", axis,
         shape.size());
  }
  shape[static_cast<size_t>(axis)] =
      dimension(source.input("Input"), source.integer("input_dim_idx", 0));
  return fill(shape, fill_value(source, result_dtype(source)));
}

Terms range(Source& source) {
  const DType dtype = source.dtype("dtype", source.input("Start").dtype());
  const auto scalar = [&](Names name) { return cast(reshape(source.input(name), {}), dtype); };
  return source.builder().add(ops::Progression{}, {scalar("Start"), scalar("End"), scalar("Step")},
                              PartialInfo::of_rank(dtype, 1));
}

Terms shape(Source& source) {
  return cast(dimensions(source.input("Input")), source.declared_dtype().value_or(DType::int32));
}

constexpr auto kGeneratingOperators = std::to_array<LoweringRule>({
    {"fill_any_like fill_zeros_like", "full_like", fill_like, "X ValueTensor"},
    {"fill_constant", "full_with_tensor", fill_constant, "ValueTensor ShapeTensor"},
    {"fill_constant_batch_size_like", "full_batch_size_like", fill_batch_like, "Input"},
    {"range", "arange", range, "Start End Step"},
    {"shape", "shape shape64", shape, "Input"},
});

bool lists_values(const Operator& op) {
  return op.type == "assign_value" || op.type == "assign_value_" || op.type == "full_int_array";
}

}  // namespace

std::span<const LoweringRule> generating_operators() { return kGeneratingOperators; }

bool is_constant(const Operator& op) {
  if (op.outputs.size() != 1 || op.outputs[0].variables.size() != 1) return false;
  // The input of assign_value_ is only the memory that it fills.
  if (lists_values(op)) return true;
  return (op.type == "fill_constant" || op.type == "full") &&
         std::ranges::all_of(op.inputs, [](const Slot& slot) { return slot.variables.empty(); });
}

Tensor constant_value(const Operator& op, Source& source) {
  const DType dtype = result_dtype(source);
  if (op.type == "full_int_array") return source.values("value", dtype);
  const std::vector<int64_t> dimensions = source.integers("shape");
  check_rank(std::ssize(dimensions));
  const TensorInfo info{dtype, Shape(dimensions)};
  if (lists_values(op)) {
    constexpr Names kLists = "values|fp32_values|fp64_values|int32_values|int64_values|bool_values";
    return Tensor::from_bytes(info, source.values(kLists, dtype).bytes());
  }
  const Tensor element = listed_value(source, dtype);
  source.builder().charge(info.byte_size());
  Tensor result(info);
  const std::span<std::byte> bytes = result.mutable_bytes();
  for (size_t at = 0; at < bytes.size(); at += element.bytes().size()) {
    std::ranges::copy(element.bytes(), bytes.data() + at);
  }
  return result;
}

}  // namespace ferrule::paddle
