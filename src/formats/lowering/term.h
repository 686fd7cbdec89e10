// Term, the handle with which lowerings refer to tensors, and what is known of a tensor on loading.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ferrule/error.h"
#include "ferrule/tensor.h"
#include "graph/graph.h"

namespace ferrule::lowering {

class Builder;
struct Contents;

/// A dimension that depends on the free axes of the inputs, or on their values.
inline constexpr int64_t kFree = -1;

/// Throws `unsupported` above kMaxRank.
void check_rank(int64_t rank);

/// Like TensorInfo, but the dimensions may be only partly known. It is true for any inputs.
struct PartialInfo {
  DType dtype = DType::float32;
  /// Each is fixed or kFree. Nothing when even the rank is unknown.
  std::optional<Index> dimensions;
  Quantization quantization;
  /// Null for a plain tensor. as() and with() drop it.
  std::shared_ptr<const Contents> contents;

  /// With every dimension free.
  static PartialInfo of_rank(DType dtype, int64_t rank);
  /// The same dimensions for elements of another type.
  PartialInfo as(DType other, Quantization other_quantization = {}) const {
    return {other, dimensions, std::move(other_quantization)};
  }
  /// The same elements in another shape.
  PartialInfo with(const std::optional<Index>& other) const { return {dtype, other, quantization}; }
};

/// What is known of a tensor that may be described by either `a` or `b`, with the contents of `a`.
PartialInfo common_info(const PartialInfo& a, const PartialInfo& b);

/// The error of a lowering that needs a rank which only the run can tell.
struct UnknownRank : Error {
  using Error::Error;
};

/// A handle to a tensor of the graph that is being built. It is null for an operand that is left
/// out.
class Term {
 public:
  Term() = default;
  Term(Builder& builder, TensorId id) noexcept : builder_(&builder), id_(id) {}

  explicit operator bool() const noexcept { return builder_ != nullptr; }
  Builder& builder() const noexcept { return *builder_; }
  TensorId id() const noexcept { return id_; }

  const PartialInfo& info() const noexcept;
  DType dtype() const noexcept { return info().dtype; }
  const Contents* contents() const noexcept { return info().contents.get(); }
  bool has_rank() const noexcept { return info().dimensions.has_value(); }
  /// Throws UnknownRank if it is known only during a run. That is rare, and costs the operator a
  /// subgraph for each rank, so call it only where the rank is needed.
  int rank() const;
  /// The axis `given`, which may be negative, as a position from 0. Throws unless that axis exists.
  int axis(int64_t given) const;
  std::optional<int64_t> fixed_dimension(int64_t axis) const;
  std::optional<Shape> fixed_shape() const;

  /// Whether the value follows from constants alone.
  bool is_constant() const noexcept;
  /// Null unless is_constant(). A value that nodes make from constants is computed now, and kept
  /// until the graph is finished; so weights are better rearranged by nodes, which each program
  /// folds.
  const Tensor* value() const;
  /// The elements of a constant. Throws unless they are integers.
  std::optional<std::vector<int64_t>> integers() const;
  /// The value of a constant with one element.
  std::optional<double> number() const;

 private:
  Builder* builder_ = nullptr;
  TensorId id_ = TensorId::none;
};

/// The results of one operator: `return x;` or `return {values, indices};`.
struct Terms : std::vector<Term> {
  using std::vector<Term>::vector;
  Terms(Term only) : std::vector<Term>{only} {}  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Terms(std::vector<Term> all) : std::vector<Term>(std::move(all)) {}
};

}  // namespace ferrule::lowering
