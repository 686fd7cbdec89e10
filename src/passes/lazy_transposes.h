// The bookkeeping of the cancel_transposes pass.
#pragma once

#include <map>
#include <optional>

#include <string>
#include <utility>
#include "passes/layout.h"
#include "passes/rewriter.h"

namespace ferrule::passes {

/// Where a tensor's elements can be read without a transpose: in `base`, arranged as `layout`.
struct View {
  TensorId base = TensorId::none;
  Layout layout;
};

/// Tracks which tensors are only transposes of others, and provides a tensor in any layout with the
/// least copying. The nodes that it emits replace the node last passed to visit().
class LazyTransposes {
 public:
  explicit LazyTransposes(Rewriter& rewriter) : rewriter_(rewriter) {}

  void visit(const Node& node) noexcept { current_ = &node; }

  /// Null unless `id` is a transpose.
  const View* find(TensorId id) const;
  /// A tensor that is not a transpose is a row-major view of itself.
  View view_of(TensorId id) const;
  /// The earliest tensor that is the same in shape and values.
  TensorId resolve(TensorId id) const;

  /// Whether realize() would copy nothing while the model runs.
  bool is_free(const View& view) const;
  /// A tensor with the elements of `view` in their order, and with `dims`.
  TensorId realize(const View& view, const Dims& dims);
  /// Records that `id` equals `view`, and emits a node that computes `id` from it. That node is
  /// dead unless something still reads `id`.
  void define(TensorId id, const View& view);
  void alias(TensorId id, TensorId same) { aliases_[id] = resolve(same); }
  /// Records that `id` equals `view`, as define() does, but keeps the node that computes `id`.
  void remember(TensorId id, const View& view);

 private:
  using Key = std::pair<TensorId, std::string>;
  static Key key_of(TensorId base, const Dims& stored, const Index& axes = {});

  TensorId reshaped(TensorId id, const Dims& dims);
  void emit_reshape(TensorId from, TensorId to);
  void emit_transpose(const View& view, TensorId to);

  Rewriter& rewriter_;
  const Node* current_ = nullptr;
  std::map<TensorId, View> views_;
  std::map<TensorId, TensorId> aliases_;
  /// The reshapes and transposes that exist already.
  std::map<Key, TensorId> made_;
};

}  // namespace ferrule::passes
