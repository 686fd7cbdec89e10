// One of a file's graphs, with the life cycle that LiteRT gives it: resize the inputs, allocate,
// write, invoke, read. Tensors go by the file's numbers.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/aligned_buffer.h"
#include "ferrule/execution.h"
#include "ferrule/shared_span.h"
#include "interpreter/stored_file.h"
#include "ops/core/host.h"

namespace ferrule {
struct Graph;
}

namespace ferrule::lite {

/// Where LiteRT would give stale or uninitialised data, read() throws.
class Subgraph {
 public:
  /// `compile.signature` leads to graph `number` of the model, unless that is never allocated.
  Subgraph(Model model, size_t number, StoredGraph stored, CompileOptions compile, bool keep_all);

  const StoredGraph& stored() const noexcept { return stored_; }
  /// Throws when there is no such tensor, as does every member that takes a number.
  const StoredTensor& tensor(int index) const;
  bool is_input(int index) const noexcept { return inputs_.contains(index); }
  bool is_constant(int index) const;
  /// Whether only a run can tell its shape.
  bool is_dynamic(int index) const;
  /// The type as Ferrule holds it, and the shape as of the last resize, allocation or run.
  TensorInfo info(int index) const;
  /// What LiteRT shows: the shape of info(), but the file's for results before any allocation.
  std::vector<int32_t> dimensions(int index) const;

  /// With `strict`, only the dimensions that the file leaves free may change.
  void resize(int index, const Shape& shape, bool strict);
  /// Makes an intermediate tensor readable after the next allocation.
  void keep(int index);
  /// Does nothing unless something was resized or kept. Otherwise it ends all loans, and clears the
  /// variable tensors and the inputs whose shapes have changed. Resource variables are shared with
  /// `variables_of`, if that is not null.
  void allocate(Execution* variables_of);
  bool is_allocated() const noexcept { return is_allocated_; }
  /// Null before the first allocation.
  Execution* execution() noexcept { return execution_.get(); }

  /// Copies a value of the right type and shape into an input or a variable.
  void write(int index, const Tensor& value);
  /// The memory that runs read an input from. The input then counts as set. The address stays until
  /// an allocation gives it another shape.
  SharedSpan<std::byte> input_memory(int index);
  /// Makes runs read an input from the start of the caller's memory, or leave a result there. Loans
  /// may overlap. A change outdates the results.
  void lend(int index, std::span<std::byte> memory);
  void end_loan(int index);

  void invoke();
  /// Makes read() refuse the results of the last run.
  void outdate_results() noexcept { has_results_ = false; }
  /// It is valid until the next call that changes the subgraph. Throws `unsupported` for an
  /// intermediate tensor that was not kept.
  Value read(int index);

 private:
  struct Input {
    Shape shape;
    /// Its own memory, and the shape that this was made for.
    std::shared_ptr<AlignedBuffer> memory;
    Shape memory_shape;
    bool is_set = false;
  };

  /// The graph as it was loaded, or with the shapes of the last allocation.
  const Graph& graph() const;
  std::string describe(int index) const;
  Input& input_at(int index, const char* verb);
  void check_allocated() const;

  std::map<std::string, Shape> named_shapes() const;
  bool execution_takes_shapes() const;
  void start_execution(Execution* variables_of);
  void renew_memory(int index, Input& input);
  void mark(Input& input, bool is_set) noexcept;
  std::span<std::byte> memory_of(int index);
  Tensor& variable(int index);
  void clear_variable_tensors();

  void bind_memory();
  bool can_bind(int output, std::span<const std::byte> memory) const;
  void trace_unset_inputs();
  void deliver(int index, std::span<std::byte> memory);
  void check_result(int index) const;

  Model model_;
  size_t number_;
  StoredGraph stored_;
  CompileOptions compile_;
  ExecutionOptions keep_;
  /// Later shapes share its packed weights.
  std::optional<Program> first_program_;
  std::unique_ptr<Execution> execution_;
  /// The graph with the shapes of the last allocation that succeeded.
  std::shared_ptr<const Graph> shaped_;

  std::map<int, Input> inputs_;
  std::map<int, std::span<std::byte>> loans_;
  /// The lent results that a run cannot write in place.
  std::vector<int> copied_results_;
  /// By tensor, an input that it depended on in the last run and that was never set, or else -1.
  std::vector<int> unset_source_;

  bool is_allocated_ = false;
  bool keeps_more_ = false;
  bool is_bound_ = false;
  bool is_traced_ = false;
  bool has_results_ = false;
};

}  // namespace ferrule::lite
