// Finds the values of a plan's expressions for the inputs of a call, or finds that the plan does
// not fit that call.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/symbolic/symbols.h"

namespace ferrule {

/// A call of a node's own infer(), and perhaps of its evaluate(), on the shapes of each new call.
/// It sets symbols that have no formula, and it makes every check that the op has. So a formula in
/// dimension_rules.cc is only a prediction: where it is wrong, a guard fails, and no shape is.
struct Probe {
  struct Input {
    /// With the example's shape.
    TensorInfo info;
    Dims dims;
    /// If the op reads the value, one of these three gives it: a constant, an expression for each
    /// element, or the position of an input of the graph.
    ConstantValue constant;
    std::optional<std::vector<Dim>> elements;
    std::optional<size_t> port;
  };
  struct Output {
    TensorInfo info;
    /// A symbol for each dimension or, if the probe evaluates, for each element.
    std::vector<Dim> symbols;
  };

  Op op;
  /// Nothing for an input that is left out.
  std::vector<std::optional<Input>> inputs;
  std::vector<Output> outputs;
  bool evaluates = false;
  /// The number of its first symbol. It reads only earlier expressions.
  size_t position = 0;
};

struct ShapeProgram {
  Symbols symbols;
  /// For each input of the graph. A dimension is a constant or a symbol of its own.
  std::vector<Dims> inputs;
  std::vector<Probe> probes;
  /// Whether a probe reads an input's value, so that equal shapes do not mean equal results.
  bool reads_values = false;
};

/// What a plan is offered for one input.
struct InputView {
  const Shape* shape = nullptr;
  /// Null when the input has no value yet.
  const std::byte* data = nullptr;
};

/// One execution's values for a ShapeProgram, which must outlive this.
class ShapeBinding {
 public:
  explicit ShapeBinding(const ShapeProgram& program);

  enum class Outcome : uint8_t { misfit, unchanged, changed };
  /// After a misfit, the values are still those from before.
  Outcome bind(std::span<const InputView> inputs);

  /// Those of the example, until bind() changes them.
  SymbolValues values() const noexcept { return SymbolValues(values_); }

 private:
  /// A probe's operands, kept so that a call need not allocate them.
  struct Workspace {
    std::vector<TensorInfo> infos;
    std::vector<Tensor> tensors;
    std::vector<const TensorInfo*> operands;
    std::vector<const Tensor*> values;
    std::vector<Shape> shapes;
  };

  static Workspace workspace_for(const Probe& probe);
  bool has_shapes(std::span<const InputView> inputs) const noexcept;
  bool take_shapes(std::span<const InputView> inputs);
  bool evaluate(std::span<const InputView> inputs);
  bool run(const Probe& probe, Workspace& work, std::span<const InputView> inputs);
  bool compute_elements(const Probe& probe, const Operands& operands, const Workspace& work);

  const ShapeProgram& program_;
  std::vector<int64_t> values_;
  std::vector<int64_t> trial_;
  /// By probe. Made by the first call that needs them.
  std::vector<Workspace> workspaces_;
};

/// Element `i` of a small tensor as an integer: its value for int32 and int64, else its bits.
int64_t element_bits(const Tensor& tensor, size_t i) noexcept;
/// The inverse, for each of `elements`.
void store_elements(std::span<const Dim> elements, SymbolValues values, DType dtype,
                    std::byte* to) noexcept;

}  // namespace ferrule
