// The members of an op type, and what they see of a node's operands.
//
// An op type is a struct whose data members are the op's attributes. Its functions are:
//
//   std::string_view op_name() const noexcept;          unique, in lower snake case; may be static
//   void list_attributes(Attributes&) const;            needed only if it has data members
//   void infer(InferContext&) const;                    checks the operands, sets output shapes
//   Status evaluate(const EvalContext&) const noexcept; the reference result; never allocates
//   void bound(const BoundContext&) const;              optional: how far a float result may be off
//   int64_t macs(const Operands&) const;                optional: multiply-accumulates
//   size_t scratch_bytes(const Operands&) const;        optional: working memory for evaluate()
//
// Where a member such as `kind` picks the function, op_name() names that function.
// list_attributes() adds every other member that affects the result; see ops/core/attributes.h.
//
// An op type that calls subgraphs, keeps state or runs a user's code has run() in place of
// evaluate(); see ops/core/host.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ferrule/error.h"
#include "ferrule/tensor.h"
#include "ferrule/tensor_info.h"

namespace ferrule {

class Attributes;

/// The outcome of a step. Data can make one fail, for example an index out of range; so can a GPU.
struct [[nodiscard]] Status {
  /// A string literal that names the cause; null on success.
  const char* problem = nullptr;
  /// The offending value.
  int64_t value = 0;
  ErrorCode code = ErrorCode::invalid_input;
  /// The operator at fault, from a step that runs many.
  int32_t source_op = -1;

  bool ok() const noexcept { return problem == nullptr; }
};

/// The types and shapes of a node's operands. An optional input that is left out is null.
struct Operands {
  std::span<const TensorInfo* const> inputs;
  std::span<const TensorInfo* const> outputs;

  size_t input_count() const noexcept { return inputs.size(); }
  size_t output_count() const noexcept { return outputs.size(); }
  bool has_input(size_t i) const noexcept { return i < inputs.size() && inputs[i] != nullptr; }
  const TensorInfo& input(size_t i) const noexcept { return *inputs[i]; }
  const TensorInfo& output(size_t i = 0) const noexcept { return *outputs[i]; }
};

/// Thrown by infer() when an output's shape can only be known during the run.
struct ValueNeeded {};

/// For infer(), which throws `invalid_model` for operands that no runtime could accept and
/// `unsupported` for those that Ferrule does not implement. The caller adds the operator's number
/// and type to the message. Whatever infer() accepts, evaluate() must handle safely.
///
/// Outputs come with their declared type and quantization; their declared shape is not trusted.
struct InferContext : Operands {
  /// The value of each input that is known before the run, else null.
  std::span<const Tensor* const> values;
  /// To be filled, one per output.
  std::span<Shape> output_shapes;
  /// Bit i is set once known_value(i) has been called. The last bit stands for all later inputs.
  mutable uint64_t values_read = 0;

  /// Throws unless the first `required` inputs are there, with at most `optional` more, and there
  /// are `output_count` outputs. Call it before touching an operand.
  void expect_operands(size_t required, size_t optional = 0, size_t output_count = 1) const;
  /// An input whose values decide a shape. When they are not known before the run it throws
  /// ValueNeeded, and infer() is called again during the run. So checks that need no values
  /// should come first.
  const Tensor& known_value(size_t i) const;
  /// known_value() for an int32 or int64 input, as a list of its elements.
  std::vector<int64_t> known_integers(size_t i) const;
};

struct EvalContext : Operands {
  std::span<const std::byte* const> input_data;
  std::span<std::byte* const> output_data;
  /// scratch_bytes() of uninitialized memory, aligned for any type.
  std::byte* scratch = nullptr;

  template <typename T>
  const T* in(size_t i) const noexcept {
    return reinterpret_cast<const T*>(input_data[i]);
  }
  template <typename T>
  T* out(size_t i = 0) const noexcept {
    return reinterpret_cast<T*>(output_data[i]);
  }
  /// An element of an int32 or int64 input.
  int64_t integer(size_t i, int64_t element) const noexcept {
    return input(i).dtype == DType::int64 ? in<int64_t>(i)[element] : in<int32_t>(i)[element];
  }
};

/// The unit roundoff of float32.
inline constexpr double kUnitRoundoff = 0x1p-24;

/// Which of the two bounds on a sum's rounding error is wanted.
enum class Confidence : uint8_t {
  typical,     ///< Errors that behave like noise stay below it. Exceeding it is a warning.
  worst_case,  ///< No order of summation exceeds it. Exceeding it is a fault.
};

/// For bound(), which is called after evaluate() on nodes whose first output is a float: the
/// largest absolute difference from the reference that a correct float32 implementation can show in
/// each element. It is the node's own rounding plus the effect of the errors in its inputs, so that
/// the bounds of a fused step follow from those of its nodes.
struct BoundContext : EvalContext {
  Confidence confidence = Confidence::worst_case;
  /// Per input, a bound for each element; null where the input is exact.
  std::span<const float* const> input_errors;
  /// Per output, to be filled.
  std::span<float* const> output_errors;

  double input_error(size_t i, int64_t element) const noexcept {
    return input_errors[i] == nullptr ? 0.0 : input_errors[i][element];
  }
  /// The error of a sum of `terms` terms, relative to the sum of their magnitudes.
  double sum_error(int64_t terms) const noexcept;
};

}  // namespace ferrule
