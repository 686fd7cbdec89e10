// The behaviour of LiteRT's interpreter, once, for its interfaces in Python, C and Java.
#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "ferrule/model.h"
#include "interpreter/stored_file.h"
#include "interpreter/subgraph.h"

namespace ferrule::lite {

/// The release of TensorFlow Lite whose interfaces these follow, and then Ferrule's own version.
const char* version() noexcept;

/// One caller at a time. Its graphs share their variables.
class Interpreter {
 public:
  /// `compile.signature` and `compile.shapes` are not used. `keep_all` lets the caller read
  /// intermediate tensors.
  Interpreter(const Model& model, const CompileOptions& compile, bool keep_all = false);

  int graph_count() const noexcept { return static_cast<int>(graphs_.size()); }
  /// Throws when there is no such graph. The first is the main one.
  Subgraph& graph(int number);

  const std::vector<StoredSignature>& signatures() const noexcept { return signatures_; }
  /// Throws, listing the keys, when there is no such signature.
  const StoredSignature& signature(std::string_view key) const;
  /// The first signature of the main graph. If it has none, one made of its tensors' names.
  StoredSignature main_signature() const;

  /// `number` is that of the main graph, or of a signature's.
  void allocate(int number);
  void invoke(int number);
  /// Puts all state, resource variables included, back as it was before the first run.
  void reset_variables();

  /// Makes runs heed set_cancelled(), in place of any InterruptHandler of the caller's.
  void allow_cancelling() noexcept { is_cancellable_ = true; }
  bool is_cancellable() const noexcept { return is_cancellable_; }
  /// While it is set, runs throw `cancelled`. It may be called from any thread.
  void set_cancelled(bool value) noexcept { is_cancelled_.store(value, std::memory_order_relaxed); }

 private:
  /// Null before the first allocation. All share their variables, so any will do.
  Execution* any_execution() noexcept;

  std::vector<Subgraph> graphs_;
  std::vector<StoredSignature> signatures_;
  bool is_cancellable_ = false;
  std::atomic<bool> is_cancelled_{false};
};

}  // namespace ferrule::lite
