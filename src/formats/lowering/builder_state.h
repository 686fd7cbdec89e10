// Builder's private state, for the files that implement Builder and Term.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "formats/lowering/builder.h"

namespace ferrule::lowering {

/// What is known of one tensor while its graph is being built.
struct Builder::TensorState {
  PartialInfo info;
  /// The position in Graph::nodes of the node that computes the tensor.
  std::optional<size_t> producer;
  bool is_constant = false;
  /// Null until it is computed.
  ConstantValue value;
  /// See Builder::is_guessed().
  bool is_guessed = false;
  /// Why Ferrule cannot represent the tensor, as in "has the type string"; empty if it can.
  std::string unsupported_reason;
  /// The last of the file's operators that made the tensor or has it among its inputs.
  int last_operator = -1;
  std::shared_ptr<const Terms> elements;
};

/// Common to the graphs of a module.
struct Builder::Shared {
  Module& module;
  uint64_t byte_limit = 0;
  uint64_t bytes = 0;
  uint64_t macs = 0;
  /// Totals so far, counting a function's body once for each call.
  size_t operators = 0;
  size_t tensors = 0;
  bool has_unsupported = false;
};

}  // namespace ferrule::lowering
