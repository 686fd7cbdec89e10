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

/// Collects one pass's changes to a graph. What it says of nodes is of those before the changes.
class Rewriter {
 public:
  Rewriter(const Graph& graph, const OperatorRange& range, DerivedConstants& derived);

  /// Those that a pass may look at: wanted, in the range, and with shapes that are known.
  std::span<const Node* const> nodes() const noexcept { return nodes_; }
  /// The one among them that gives, or reads, a tensor that is used just once; else null.
  const Node* private_producer(TensorId id) const noexcept;
  const Node* sole_reader(TensorId id) const noexcept;
  /// However often it is used. Null too for an operator that is kept apart.
  const Node* producer(TensorId id) const noexcept;

  /// For new tensors too.
  const TensorDef& tensor(TensorId id) const noexcept;
  const TensorInfo& info(TensorId id) const noexcept { return tensor(id).info; }
  const Shape& shape(TensorId id) const noexcept { return info(id).shape; }
  /// Null for one that is computed, or left out.
  const Tensor* constant(TensorId id) const noexcept;

  TensorId add_tensor(TensorDef tensor);
  /// An int32 constant: a list, or else of `shape`.
  TensorId add_integers(std::span<const int64_t> values, const std::optional<Shape>& shape = {});
  /// The constant that `make` computes from the constants `sources`. `method` holds all else that
  /// decides it, after a number that is the caller's own.
  TensorId derive(std::vector<int64_t> method, std::span<const TensorId> sources,
                  const std::function<Tensor()>& make);
  /// A constant seen with the shape `stored`, whose axis `axes[i]` becomes axis i, and then with
  /// the shape of `result`.
  TensorId transpose_constant(TensorId source, const Shape& stored, const Index& axes,
                              const TensorInfo& result);
  /// The first result of one of nodes(), for these values of its inputs.
  Tensor evaluate(const Node& node, std::span<const Tensor* const> inputs) const;
  /// Records that `id` holds the values of `original`; see TensorDef.
  void set_original(TensorId id, TensorId original, const Index& axes);

  /// Adds `node` to those that take the place of `old`. Together they must give all its outputs.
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

/// Gives the quantized result of a float layer on dequantized values an integer layer.
void fuse_quantized(Rewriter& rewriter);
/// Makes float constants of the quantized weights of the layers that stay in float.
void expand_weights(Rewriter& rewriter);
/// Removes resizes along axes whose computed dimensions turn out to stay as they are.
void drop_idle_resizes(Rewriter& rewriter);
/// Say the pools, and the convolutions by constants, over three axes in those over two. The pools
/// bring transposes, so they come before the next pass; the convolutions come after it.
void flatten_volume_pools(Rewriter& rewriter);
void flatten_volume_convolutions(Rewriter& rewriter);
/// Moves transposes through the nodes that do not care for the order of axes, until they meet their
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
