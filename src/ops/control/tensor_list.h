// Lists of tensors whose length only the run can tell. Such a list is *packed* into one int64
// vector, so that loops, stops and callers pass it on like any tensor:
//
//   the count, or -1 for a list that is absent
//   for each tensor, where its record starts, counted from the first record
//   the records: each the rank, the dimensions, and the bytes padded with zeros to whole words
#pragma once

#include <optional>

#include "ops/core/context.h"

namespace ferrule::ops {

/// Inputs: a tensor, and optional int64 sizes. Gives its record, or those of its parts of these
/// sizes along `axis`. Records can be joined end to end.
struct ToRecords {
  int64_t axis = 0;
  /// For parts of size 1.
  bool drops_axis = false;

  static std::string_view op_name() noexcept { return "to_records"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: a list, optional records and an optional position, which is otherwise the end. Inserts
/// the records there, or without any erases one tensor.
struct SpliceList {
  DType element = DType::float32;

  static std::string_view op_name() noexcept { return "splice_list"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Inputs: a list and a position, which may count from the end.
struct ListElement {
  /// What the lowering has taken the tensor's rank to be.
  std::optional<int> rank;

  static std::string_view op_name() noexcept { return "list_element"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

/// Concatenates the tensors of a list, or stacks them along a new axis.
struct JoinList {
  int64_t axis = 0;
  bool new_axis = false;
  /// As in ListElement.
  std::optional<int> rank;

  static std::string_view op_name() noexcept { return "join_list"; }
  void list_attributes(Attributes& list) const;
  void infer(InferContext& context) const;
  Status evaluate(const EvalContext& context) const noexcept;
};

}  // namespace ferrule::ops
