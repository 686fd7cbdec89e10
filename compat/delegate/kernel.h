#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "delegate/subgraph.h"
#include "ferrule/execution.h"

namespace ferrule::compat {

/// What stands in the interpreter for one run of nodes.
class DelegateKernel {
 public:
  DelegateKernel(std::shared_ptr<const Subgraph> subgraph, const litert::Replaced& replaced,
                 CompileOptions options);

  /// Compiles for the shapes that the inputs have now, and gives the outputs theirs.
  void prepare(litert::Context& context);
  void invoke(litert::Context& context);

 private:
  void compile(const litert::Context& context);
  void bind(const litert::Context& context);

  std::shared_ptr<const Subgraph> subgraph_;
  std::vector<int32_t> nodes_;
  CompileOptions options_;
  /// The interpreter's tensors; see DescribedNodes.
  std::vector<int32_t> inputs_;
  std::vector<int32_t> outputs_;
  std::vector<int32_t> variables_;

  std::optional<Program> program_;
  std::optional<Execution> execution_;
  /// Where the inputs and then the outputs lay when they were bound; empty if they are not.
  std::vector<const std::byte*> addresses_;
};

}  // namespace ferrule::compat
