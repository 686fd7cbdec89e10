// The interface through which a pass reads and edits a graph, and the list of the passes.
#pragma once

#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "passes/rewrite.h"

namespace ferrule::passes {

/// Collects one pass's changes to a graph. Queries about nodes describe the graph as it was before
/// those changes.
class Rewriter {
 public:
  /// rewrite() explains `apart`.
  Rewriter(Graph& graph, const std::set<int>& apart, DerivedConstants& derived);

  /// Without the tensors that this pass has added.
  const Graph& graph() const noexcept { return graph_; }
  /// The nodes that a pass may rewrite: those that are live and need no host.
  std::span<const Node* const> nodes() const noexcept { return nodes_; }
  /// The producer, or the reader, among nodes() of a tensor that is used exactly once. Null for any
  /// other tensor, and where merging the two nodes would join operators that stay apart.
  const Node* private_producer(TensorId id) const noexcept;
  const Node* sole_reader(TensorId id) const noexcept;
  /// The producer among nodes(), however often `id` is used. Null if there is none, or if its
  /// operator must stay apart.
  const Node* producer(TensorId id) const noexcept;

  /// Also accepts the tensors that this pass has added.
  const TensorDef& tensor(TensorId id) const noexcept;
  const TensorInfo& info(TensorId id) const noexcept { return tensor(id).info; }
  /// The example's shape. It tells for any call which dimensions are 0 or 1, and whether a
  /// broadcast enlarges an operand. Other decisions need dims().
  const Shape& shape(TensorId id) const noexcept { return info(id).shape; }
  Dims dims(TensorId id) const { return tensor(id).dims(); }
  /// Null for a computed tensor, and for TensorId::none.
  ConstantValue constant(TensorId id) const noexcept;
  /// The elements of an integer tensor that is a constant or follows from the shapes.
  std::optional<std::vector<Dim>> integers(TensorId id) const;

  /// Adds a tensor with the name, type and quantization of `model`.
  TensorId add_tensor_like(TensorId model, const Dims& dims);
  TensorId add_tensor(TensorDef tensor, const Dims& dims);
  /// Adds an int32 constant of `shape`, or of one axis if no shape is given.
  TensorId add_integers(std::span<const int64_t> values, const std::optional<Shape>& shape = {});
  /// The same for `dtype`. Unless they are all constant, a node before `reader` gives the values.
  TensorId add_integers(const Node& reader, std::span<const Dim> values, DType dtype,
                        const std::optional<Shape>& shape = {});
  /// Adds DerivedConstants::derive() of the constants `sources`.
  TensorId derive(std::string method, TensorInfo info, std::span<const TensorId> sources,
                  ConstantValue::Compute compute);
  /// Adds the constant `source` reshaped to `stored`, transposed so that axis `axes[i]` becomes
  /// axis i, and reshaped to the shape of `result`.
  TensorId transpose_constant(TensorId source, const Shape& stored, const Index& axes,
                              const TensorInfo& result);
  /// Adds the first result of one of nodes() whose inputs are constants, as a constant.
  TensorId fold(const Node& node);
  /// Records that `id` holds the values of `original`; see TensorDef.
  void set_original(TensorId id, TensorId original, const Index& axes);

  /// Adds `node` to the nodes that replace `old`, which together must compute all its outputs.
  void emit(const Node& old, Node node);
  /// Replaces the last of `nodes`, which are in order, by one that does the work of them all.
  void merge(std::span<const Node* const> nodes, Op op, std::vector<TensorId> inputs);

  /// Makes the changes to the graph.
  void apply() &&;

 private:
  bool is_private(TensorId id) const noexcept;

  TensorId add_constant(const ConstantValue& value);

  Graph& graph_;
  const std::set<int>& apart_;
  DerivedConstants& derived_;
  std::vector<int32_t> uses_;
  std::vector<const Node*> nodes_;
  /// By TensorId.
  std::vector<const Node*> producers_;
  std::vector<const Node*> readers_;

  std::deque<TensorDef> added_;
  std::map<const Node*, std::vector<Node>> replacements_;
  std::map<TensorId, std::pair<TensorId, Index>> originals_;
};

/// A reshape to `dims`. Only infer() reads the attribute, and nothing infers a rewritten graph, so
/// the example's dimensions serve.
Op reshape_to(const Dims& dims);

/// Gives the readers of a float16 result the float32 values from which it was rounded.
void keep_halves_wide(Rewriter& rewriter);
/// Replaces "dequantize, float operator, quantize" by the operator on integers.
void fuse_quantized(Rewriter& rewriter);
/// Makes float constants of the quantized weights of the layers that stay in float.
void expand_weights(Rewriter& rewriter);
/// Removes resizes along an axis whose computed output dimension equals the input's.
void drop_idle_resizes(Rewriter& rewriter);
/// Rewrite 3-D pools, and 3-D convolutions with constant filters, as 2-D ones. The pools introduce
/// transposes, so they are rewritten before cancel_transposes(); the convolutions are rewritten
/// after it.
void flatten_volume_pools(Rewriter& rewriter);
void flatten_volume_convolutions(Rewriter& rewriter);
/// Moves transposes through the nodes that work in any order of axes, until they meet their
/// inverses. A network from a channels-first format is then left with one at each end.
void cancel_transposes(Rewriter& rewriter);
/// Finds GELU, hard swish and squares that are written out in simpler operators.
void recognize_activations(Rewriter& rewriter);
/// Turns a matrix product by a constant into a fully connected layer, a convolution with a group
/// for each channel into a depthwise one, and a depthwise one of a single channel into a plain one.
void specialize_layers(Rewriter& rewriter);
/// Turns a transposed convolution with dynamic-range weights into a plain one and a shuffle.
void split_transposed_convolutions(Rewriter& rewriter);
/// Turns a float convolution with a computed filter into a matrix product.
void unfold_convolutions(Rewriter& rewriter);
/// Folds products and sums with constants, as of a batch norm, into the float layer before them.
void fold_scales(Rewriter& rewriter);

}  // namespace ferrule::passes
