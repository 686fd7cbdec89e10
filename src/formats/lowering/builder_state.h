// What a Builder records. It is for the files that implement Builder and Term.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "formats/lowering/builder.h"

namespace ferrule::lowering {

struct Builder::TensorState {
  PartialInfo info;
  /// Its position in Graph::nodes.
  std::optional<size_t> producer;
  bool is_constant = false;
  /// Null until it is computed.
  std::shared_ptr<const Tensor> value;
  bool is_guessed = false;
  std::string unsupported_reason;
  /// The last of the file's operators that made it or has it among its inputs.
  int last_operator = -1;
};

/// Common to the graphs of a module.
struct Builder::Shared {
  Module& module;
  uint64_t byte_limit = 0;
  uint64_t bytes = 0;
  uint64_t macs = 0;
  /// With every use of a function written out.
  size_t operators = 0;
  size_t tensors = 0;
  bool has_unsupported = false;
};

}  // namespace ferrule::lowering
