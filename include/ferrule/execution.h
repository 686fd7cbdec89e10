#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

class ExecutionImpl;

/// Names a tensor of a model. The constructors are implicit, so that `fetch(9)`, `fetch({9, 1})`,
/// `fetch("9:1")` and `fetch("logits")` all work.
class TensorRef {
 public:
  struct OperatorOutput {
    int op;
    int output;
  };
  struct FileId {
    int id;
  };
  using Value = std::variant<OperatorOutput, FileId, std::string>;

  // NOLINTBEGIN(google-explicit-constructor)
  /// An output of an operator, numbered as in the model file.
  TensorRef(int op, int output = 0) : value_(OperatorOutput{op, output}) {}
  /// "K" and "K:N" are outputs of operator K; anything else is a tensor's name.
  TensorRef(const std::string& text);
  TensorRef(const char* text) : TensorRef(std::string(text)) {}
  /// The tensor that `spec` describes.
  TensorRef(const TensorSpec& spec) : value_(FileId{spec.id}) {}
  // NOLINTEND(google-explicit-constructor)

  const Value& value() const noexcept { return value_; }

 private:
  Value value_;
};

struct ExecutionOptions {
  /// Tensors to fetch after a run. Keeping one prevents fusion across it and reuse of its memory.
  std::vector<TensorRef> keep;
  /// Keeps every operator's outputs.
  bool keep_all = false;
};

/// The state of one run of a program: its tensors and how far it got. One caller at a time.
///
/// Operators are numbered as in the model file, and ranges are half-open. A tensor that is read is
/// either right or refused; stale bytes are never returned.
class Execution {
 public:
  explicit Execution(const Program& program, const ExecutionOptions& options = {});
  Execution(Execution&& other) noexcept;
  Execution& operator=(Execution&& other) noexcept;
  ~Execution();

  /// Copies `value`, which must have the input's type and shape, and rewinds to operator 0.
  void set_input(int index, const Tensor& value);
  void set_input(std::string_view name, const Tensor& value);

  /// Runs every operator. After the first call, it allocates no memory.
  void run();
  /// Stops when operators [0, stop) have run and no later one. It goes on from position() when
  /// that is not past `stop`, so that edits stay in effect, and starts again otherwise.
  void run_to(int stop);
  /// Runs operators [start, stop), or to the end. The tensors that they need from earlier operators
  /// must be there, left by a stop at `start` or given to feed().
  void run_from(int start);
  void run_from(int start, int stop);
  /// Runs the operator at position(). Returns false, and does nothing, at the end.
  bool step();
  /// The number of the next operator to run.
  int position() const noexcept;

  /// A copy of an output. Throws unless its operator has run since the inputs were set.
  Tensor output(int index) const;
  Tensor output(std::string_view name) const;

  /// A copy of a tensor: an input, an output, a constant, one that is kept, or one that operators
  /// after the stop still need.
  Tensor fetch(const TensorRef& tensor) const;
  /// Replaces a tensor for the operators that are yet to run.
  void feed(const TensorRef& tensor, const Tensor& value);

  TensorSpec describe(const TensorRef& tensor) const;
  /// What run_from(stop) needs: the inputs and the results of operators [0, stop) that a later
  /// operator reads or the model returns.
  std::vector<TensorSpec> live_tensors(int stop) const;

  /// For Ferrule's own use.
  ExecutionImpl& impl() noexcept { return *impl_; }

 private:
  std::unique_ptr<ExecutionImpl> impl_;
};

}  // namespace ferrule
