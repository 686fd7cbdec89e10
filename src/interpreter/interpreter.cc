#include "interpreter/interpreter.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"

namespace ferrule::lite {
namespace {

class Cancellation final : public InterruptHandler {
 public:
  explicit Cancellation(const std::atomic<bool>& flag) noexcept : flag_(flag) {}

  void check() override {
    if (flag_.load(std::memory_order_relaxed)) fail(ErrorCode::cancelled, "the run was cancelled");
  }

 private:
  const std::atomic<bool>& flag_;
};

std::vector<StoredSignature::Port> named_ports(const StoredGraph& graph,
                                               const std::vector<int32_t>& indices) {
  std::vector<StoredSignature::Port> ports;
  ports.reserve(indices.size());
  for (const int index : indices) {
    ports.push_back({graph.tensors[static_cast<size_t>(index)].name, index});
  }
  return ports;
}

}  // namespace

const char* version() noexcept { return "2.21.0+ferrule." FERRULE_VERSION; }

Interpreter::Interpreter(const Model& model, const CompileOptions& compile, bool keep_all) {
  StoredFile file = read_stored_file(model);
  signatures_ = std::move(file.signatures);
  graphs_.reserve(file.graphs.size());
  for (StoredGraph& stored : file.graphs) {
    // The main graph runs as it is, and any other through the first signature that leads to it.
    const auto entry = std::ranges::find(signatures_, graph_count(), &StoredSignature::graph);
    CompileOptions options = compile;
    options.signature = graphs_.empty() || entry == signatures_.end() ? "" : entry->name;
    graphs_.emplace_back(model, graphs_.size(), std::move(stored), std::move(options), keep_all);
  }
}

Subgraph& Interpreter::graph(int number) {
  if (number < 0 || number >= graph_count()) {
    fail(ErrorCode::invalid_argument, "there is no subgraph {}: the model has {}", number,
         graph_count());
  }
  return graphs_[static_cast<size_t>(number)];
}

const StoredSignature& Interpreter::signature(std::string_view key) const {
  const auto found = std::ranges::find(signatures_, key, &StoredSignature::name);
  if (found == signatures_.end()) {
    fail(ErrorCode::invalid_argument, "the model has no signature called {}; it has {}", quote(key),
         list_names(signatures_));
  }
  return *found;
}

StoredSignature Interpreter::main_signature() const {
  const auto found = std::ranges::find(signatures_, 0, &StoredSignature::graph);
  if (found != signatures_.end()) return *found;
  const StoredGraph& main = graphs_.front().stored();
  return {"<placeholder signature>", 0, named_ports(main, main.inputs),
          named_ports(main, main.outputs)};
}

Execution* Interpreter::any_execution() noexcept {
  for (Subgraph& each : graphs_) {
    if (Execution* execution = each.execution()) return execution;
  }
  return nullptr;
}

void Interpreter::allocate(int number) { graph(number).allocate(any_execution()); }

void Interpreter::invoke(int number) {
  if (!is_cancellable_) return graph(number).invoke();
  Cancellation cancellation(is_cancelled_);
  graph(number).outdate_results();
  cancellation.check();
  graph(number).invoke();
}

void Interpreter::reset_variables() {
  if (Execution* execution = any_execution()) execution->reset_variables();
}

}  // namespace ferrule::lite
