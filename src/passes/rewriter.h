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
  Rewriter(const Graph& graph, const OperatorRange& range, DerivedConstants& derived);

  /// The nodes that a pass may rewrite: live, in the range, with known shapes, and needing no host.
  std::span<const Node* const> nodes() const noexcept { return nodes_; }
  /// The producer, or the reader, among nodes() of a tensor that is used exactly once. Null for any
  /// other tensor, and where merging the two nodes would break OperatorRange::apart.
  const Node* private_producer(TensorId id) const noexcept;
  const Node* sole_reader(TensorId id) const noexcept;
  /// The producer among nodes(), however often `id` is used. Null if there is none, or if its
  /// operator is in OperatorRange::apart.
  const Node* producer(TensorId id) const noexcept;

  /// Also accepts the tensors that this pass has added.
  const TensorDef& tensor(TensorId id) const noexcept;
  const TensorInfo& info(TensorId id) const noexcept { return tensor(id).info; }
  const Shape& shape(TensorId id) const noexcept { return info(id).shape; }
  /// Null for a computed tensor, and for TensorId::none.
  const Tensor* constant(TensorId id) const noexcept;

  TensorId add_tensor(TensorDef tensor);
  /// Adds an int32 constant of `shape`, or of one axis if no shape is given.
  TensorId add_integers(std::span<const int64_t> values, const std::optional<Shape>& shape = {});
  /// Adds the constant that `make` computes from the constants `sources`, or reuses a cached one.
  /// `method` is the rest of the cache key: a Derivation, then every other value that the result
  /// depends on.
  TensorId derive(std::vector<int64_t> method, std::span<const TensorId> sources,
                  const std::function<Tensor()>& make);
  /// Adds the constant `source` reshaped to `stored`, transposed so that axis `axes[i]` becomes
  /// axis i, and reshaped to the shape of `result`.
  TensorId transpose_constant(TensorId source, const Shape& stored, const Index& axes,
                              const TensorInfo& result);
  /// The first result of one of nodes(), for these values of its inputs.
  Tensor evaluate(const Node& node, std::span<const Tensor* const> inputs) const;
  /// Records that `id` holds the values of `original`; see TensorDef.
  void set_original(TensorId id, TensorId original, const Index& axes);

  /// Adds `node` to the nodes that replace `old`, which together must compute all its outputs.
  void emit(const Node& old, Node node);
  /// Replaces the last of `nodes`, which are in order, by one that does the work of them all.
  void merge(std::span<const Node* const> nodes, Op op, std::vector<TensorId> inputs);

  bool has_changes() const noexcept { return !replacements_.empty() || !originals_.empty(); }
  Graph result();

 private:
  bool is_private(TensorId id) const noexcept;

  const Graph& graph_;
  const OperatorRange& range_;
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

/// The first number of each `method` for Rewriter::derive().
enum Derivation : int64_t {
  kTransposed,
  kScaledWeights,
  kShiftedBias,
  kIntegerWeights,
  kIntegerBias,
  kNarrowedWeights,
  kExpandedWeights,
  kFilterAtDepth
};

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
/// Turns a matrix product by a constant into a fully connected layer, and a convolution with a
/// group for each channel into a depthwise one.
void specialize_layers(Rewriter& rewriter);
/// Folds products and sums with constants, as of a batch norm, into the float layer before them.
void fold_scales(Rewriter& rewriter);

}  // namespace ferrule::passes
