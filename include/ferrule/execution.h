#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ferrule/export.h"
#include "ferrule/model.h"
#include "ferrule/tensor.h"

namespace ferrule {

class ExecutionImpl;

/// Names a tensor of a model. The constructors are implicit, so that `fetch(9)`, `fetch({9, 1})`,
/// `fetch("9:1")` and `fetch("logits")` all work.
class FERRULE_API TensorRef {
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

  const Value& value() const& noexcept { return value_; }
  Value value() const&& { return value_; }

 private:
  Value value_;
};

/// An output whose value becomes that of an input in the next run, as a decoder's cache does.
struct Carry {
  std::string output;
  std::string input;
};

struct ExecutionOptions {
  /// Tensors to fetch after a run. Keeping one prevents fusion across it and reuse of its memory.
  std::vector<TensorRef> keep;
  /// Keeps every operator's outputs.
  bool keep_all = false;
  /// Give each of these inputs its first value. Once a run has computed all these outputs, setting
  /// any input or starting again moves them over, without a copy. A run may update such an input in
  /// place: it can then not be read afterwards, and must be set again if that run fails.
  std::vector<Carry> carry;
};

/// The state of one run of a program: its tensors and how far it got. One caller at a time.
///
/// Operators are numbered as in the model file, and ranges are half-open. A tensor that is read is
/// either right or refused; stale bytes are never returned.
class FERRULE_API Execution {
 public:
  explicit Execution(const Program& program, const ExecutionOptions& options = {});
  Execution(Execution&& other) noexcept;
  Execution& operator=(Execution&& other) noexcept;
  ~Execution();

  /// Copies `value` and rewinds to operator 0. It must have the input's type, and its shape apart
  /// from the axes that the file leaves free.
  void set_input(int index, const Tensor& value);
  void set_input(std::string_view name, const Tensor& value);

  /// Makes runs read an input from the caller's memory, and rewinds. The memory must hold exactly
  /// the input's bytes, and stay valid until the input is set or bound again or unbind() is called.
  /// It needs no padding or alignment: where kernels cannot use it in place, each run copies it.
  void bind_input(int index, std::span<const std::byte> memory);
  /// Makes runs write an output to the caller's memory, which must hold exactly the output's bytes
  /// and stay valid while it is bound. It must not overlap other bound memory, and the output's
  /// shape must not be dynamic.
  void bind_output(int index, std::span<std::byte> memory);
  /// Lets go of all bound memory. The inputs that were bound are then not set.
  void unbind() noexcept;

  /// Runs every operator. A call that has the shapes of the last one allocates no memory, unless
  /// the model has control flow, dynamic shapes or operators of the application's own.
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
  /// The first stop at which the carried outputs are computed and their inputs done with. A decoder
  /// that runs only this far through a prompt saves computing its logits.
  int carry_stop() const noexcept;
  /// The number of the next operator to run.
  int position() const noexcept;

  /// An execution keeps the memory of its largest run for the next one. This gives it back, and
  /// keeps the variables and all tensors that can be read.
  void release_memory();

  /// Makes the run in progress, or else the next, throw `cancelled` before its next step. Unlike
  /// the other members, it may be called from any thread, and from a signal handler.
  void cancel() noexcept;

  /// Variables, such as the state of an LSTM, keep their values from run to run. This puts them
  /// back as they were before the first.
  void reset_variables();
  /// From now on uses the variables of `other`, as the signatures of one model do. The two must be
  /// of the same Model, and must not run at the same time.
  void share_variables(Execution& other);

  /// A copy of an output. Throws unless its operator has run since the inputs were set.
  Tensor output(int index) const;
  Tensor output(std::string_view name) const;

  /// output() without the copy. It is valid until the next call that changes the execution.
  const Tensor& peek_output(int index) const&;
  Tensor peek_output(int index) const&& { return output(index); }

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
