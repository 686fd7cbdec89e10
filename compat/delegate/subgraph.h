#pragma once

#include <map>
#include <span>
#include <vector>

#include "description/description.h"
#include "litert/structs.h"

namespace ferrule::compat {

/// Some nodes of a subgraph, as a model.
struct DescribedNodes {
  Model model;
  /// The interpreter's tensors that are the model's inputs.
  std::vector<int32_t> inputs;
  /// The interpreter's variables whose new values follow the outputs that were asked for.
  std::vector<int32_t> variables;
};

/// A copy of the nodes of one of the interpreter's subgraphs, which a kernel may not ask it for.
class Subgraph {
 public:
  explicit Subgraph(litert::Context& context);

  /// Those that Ferrule can run, in order.
  const std::vector<int32_t>& accepted() const noexcept { return accepted_; }

  /// For the shapes that the context's tensors have now.
  DescribedNodes describe(const litert::Context& context, std::span<const int32_t> nodes,
                          std::span<const int32_t> outputs) const;

 private:
  struct Node {
    fb::OperatorCodeT code;
    fb::OperatorT op;
  };
  class Writer;

  bool accepts(const litert::Context& context, int32_t index) const;

  std::map<int32_t, Node> nodes_;
  std::vector<int32_t> accepted_;
  /// By tensor, the node that expands it from stored weights. LiteRT may put that node in an
  /// earlier run than its reader's, and the reader must still see a constant.
  std::map<int32_t, int32_t> expansions_;
};

}  // namespace ferrule::compat
