#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/constant_value.h"

namespace ferrule {

/// A cache of the constants that folding and rewrites compute from other constants. Nodes and plans
/// that derive the same constant share it, and so also the packed forms that a backend makes of it.
class DerivedConstants {
 public:
  /// ConstantValue::computed(), or the earlier result of the same. `method` must tell everything
  /// besides `info` and `sources` that the result depends on.
  ConstantValue derive(std::string method, TensorInfo info, std::vector<ConstantValue> sources,
                       ConstantValue::Compute compute);

  /// Forgets the constants that nothing uses any more.
  void prune();

 private:
  struct Entry {
    ConstantValue value;
    /// Kept alive, because the key holds their addresses.
    std::vector<ConstantValue> sources;
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace ferrule
