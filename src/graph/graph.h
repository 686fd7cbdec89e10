// The in-memory form of a model, which importers produce and passes and backends read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ferrule/model.h"
#include "ferrule/tensor.h"
#include "graph/constant_value.h"
#include "graph/symbolic/dim.h"
#include "ops/core/op.h"

namespace ferrule {

class FileBytes;

/// Positions in Graph::tensors and Graph::nodes. They are types of their own so that they cannot be
/// mixed up with the file's tensor and operator numbers, which are ints.
enum class TensorId : int32_t { none = -1 };
enum class NodeId : int32_t { none = -1 };

constexpr size_t index_of(TensorId id) noexcept { return static_cast<size_t>(id); }
constexpr size_t index_of(NodeId id) noexcept { return static_cast<size_t>(id); }

struct TensorDef {
  std::string name;
  /// In a plan's graph, the shape is that of the example for which the plan was made.
  TensorInfo info;
  /// Bit i is set when the file leaves axis i free.
  uint32_t free_axes = 0;
  /// The value of a weight, or of a result that was folded.
  ConstantValue constant;
  /// The tensor's number in the file; -1 for a tensor that the file does not have.
  int source_id = -1;
  /// Whether the shape is known only during a run. `info` then holds a guess.
  bool dynamic = false;
  /// Set when this tensor holds the values of `original` in another layout, as a pass may arrange.
  /// Axis i of `original` is axis `original_axes[i]` of this tensor.
  TensorId original = TensorId::none;
  std::vector<int> original_axes;
  /// The dimensions as expressions; empty if they are all constant. Only a plan's graph has any.
  std::vector<Dim> symbolic_dims;
  /// See TensorSpec::type.
  std::shared_ptr<const ValueType> type;

  bool is_symbolic() const noexcept { return !symbolic_dims.empty(); }
  Dims dims() const;
  void set_dims(const Dims& dims);
  Dim byte_size() const {
    return dims().element_count() * static_cast<int64_t>(dtype_size(info.dtype));
  }
};

struct Node {
  Op op;
  /// TensorId::none for an optional input that is left out.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// The number of the file's operator that the node comes from.
  int source_op = 0;
  /// The earlier operators that a pass has fused into this node.
  std::vector<int> fused_ops;
};

/// An operator as the file has it. It becomes any number of nodes, and stays when they are folded.
struct SourceOperator {
  /// Safe to print: the importer escapes a name that the file chose.
  std::string type;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  /// The file's name for it, as stored, so it needs quote() to be printed. It may be empty.
  std::string name;
};

/// Each tensor is an input, a constant or the result of one node. Nodes are in an order in which
/// they can run, and their `source_op` never decreases. Passes keep every TensorId and its value.
struct Graph {
  std::string name;
  std::vector<TensorDef> tensors;
  std::vector<Node> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<SourceOperator> operators;
  /// Set in place of `operators` in a graph that holds only some nodes of `whole`.
  std::shared_ptr<const Graph> whole;

  const TensorDef& tensor(TensorId id) const noexcept { return tensors[index_of(id)]; }
  TensorDef& tensor(TensorId id) noexcept { return tensors[index_of(id)]; }
  const TensorInfo& info(TensorId id) const noexcept { return tensor(id).info; }
  Dims dims(TensorId id) const { return tensor(id).dims(); }
  const Node& node(NodeId id) const noexcept { return nodes[index_of(id)]; }
  /// The operators that the nodes' `source_op` counts.
  const std::vector<SourceOperator>& numbered_operators() const noexcept {
    return whole ? whole->operators : operators;
  }
};

/// "operator 3 (CONV_2D)", for messages.
std::string describe_operator(const Graph& graph, int source_op);
/// `tensor 7 ("conv/relu")`, for messages.
std::string describe_tensor(const Graph& graph, TensorId id);
/// A line for each node, with its op's name and attributes and its operands. It is for a developer
/// who wants to see what an importer or a pass has made.
std::string dump(const Graph& graph);

/// A named entry point of a model, with its own names and order for a graph's inputs and outputs.
struct Signature {
  struct Port {
    std::string name;
    TensorId tensor;
  };
  std::string name;
  size_t graph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// An operator that Ferrule cannot run, and why.
struct UnsupportedOperator {
  size_t graph = 0;
  int index = 0;
  std::string type;
  std::string reason;
};

/// The whole content of a model file. The first graph is the main one.
struct Module {
  /// "tflite", or "builder" for a graph made in code.
  std::string format;
  /// Null for a graph made in code.
  std::shared_ptr<const FileBytes> file;
  /// `file` and every other file whose bytes the constants borrow.
  std::vector<std::shared_ptr<const FileBytes>> weight_files;
  std::map<std::string, std::string> metadata;
  std::vector<Graph> graphs;
  std::vector<Signature> signatures;
  /// State that lasts between runs. `initial` is null for a variable that the model must assign
  /// before it reads it.
  struct Variable {
    std::string name;
    std::shared_ptr<const Tensor> initial;
    /// Set where the file shows the variable as a tensor of one of its graphs.
    size_t graph = 0;
    TensorId tensor = TensorId::none;
  };
  std::vector<Variable> variables;
  Provenance provenance;
  /// Weights of the main graph; see Model::default_inputs().
  std::vector<TensorId> default_inputs;
  bool has_random_operators = false;
};

}  // namespace ferrule
