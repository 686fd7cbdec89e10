// A quantized ONNX model writes an integer operator as a group: DequantizeLinear, a float operator,
// QuantizeLinear. A runtime uses its integer kernel only if it gets the whole group, and is asked
// for none of the floats inside it.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "diff/per_operator/operator_view.h"

namespace ferrule::verify {

class QdqGroups {
 public:
  /// `view` must outlive this.
  explicit QdqGroups(const OperatorView& view);

  /// The tensors that a submodel must compute itself, and not take as inputs.
  const std::vector<TensorId>& inner() const noexcept { return inner_; }
  /// Whether the operator's results stay inside groups, so that no submodel returns them.
  bool is_hidden(int op) const { return hidden_.contains(op); }

  /// `op`, after the operators that a submodel of it brings along.
  std::vector<int> members(int op) const;
  /// The float operator of the group that ends with `op`; `op` itself outside a group.
  int principal(int op) const;
  /// Whether the float operator is a convolution or a matrix product.
  bool multiplies(int op) const;
  /// Whether it has an int32 bias so large that adding its sums can overflow.
  bool has_huge_bias(int op) const;

 private:
  /// The operators that make `id` an integer again: a clamp, if any, and the QuantizeLinear.
  std::vector<int> quantizers_of(TensorId id) const;
  bool is_type(int op, std::string_view type) const;
  bool can_be_principal(int op) const;

  const OperatorView& view_;
  /// By TensorId.
  std::vector<std::vector<int>> readers_;
  std::vector<int> inner_producers_;
  std::vector<TensorId> inner_;
  std::set<int> hidden_;
  std::set<int> principals_;
};

}  // namespace ferrule::verify
