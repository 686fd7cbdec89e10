// Reductions along the last axis and softmax, with the elementwise nodes around them.
//
// Converters write a layer norm or an RMS norm in many ways, so no pattern is matched. Any run of
// nodes that never mixes rows is done a few rows at a time, which stay in the first-level cache.
#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <variant>

#include "backends/cpu/attention/rows_step.h"
#include "backends/cpu/core/step_maker.h"
#include "backends/cpu/core/tasks.h"
#include "backends/cpu/elementwise/maps.h"
#include "kernels/attention/rows.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace ferrule::cpu {
namespace {

/// The rows are processed in pieces of about this size.
constexpr size_t kPieceBytes = 6144;
/// The most nodes in one step. It limits the search for nodes to fuse, and the scratch.
constexpr size_t kMostNodes = 24;

/// Which values a tensor holds, relative to the matrix that the step works on.
enum class Layout : uint8_t { matrix, per_row, per_column, one_value };

struct Operand {
  Layout layout = Layout::matrix;
  /// Whether `index` is that of a step input. Otherwise it is that of the instruction that computes
  /// the operand.
  bool is_input = false;
  size_t index = 0;
};

/// A kernel that reads whole rows, such as a sum or a softmax, with its constants.
struct RowMap {
  std::string_view name;
  kernels::RowFunction function = nullptr;
  float scale = 1;
  double cycles_per_vector = 1;
};

struct Instruction {
  std::variant<UnaryMap, BinaryMap, RowMap> map;
  Layout layout = Layout::matrix;
  std::vector<Operand> operands;
  /// The instruction whose place in the scratch its result takes: itself, or an earlier one.
  size_t place = 0;
};

std::optional<RowMap> row_map(const kernels::RowKernels& kernels, const Graph& graph,
                              const Node& node) {
  if (!node.op.is<ops::Softmax, ops::LogSoftmax, ops::Reduce>()) return {};
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (input.dtype != DType::float32 || graph.info(node.outputs[0]).dtype != DType::float32 ||
      input.shape.rank() == 0) {
    return {};
  }
  if (node.op.is<ops::LogSoftmax>()) return RowMap{"log-softmax", kernels.log_softmax, 1, 12};
  if (const auto* softmax = node.op.as<ops::Softmax>()) {
    if (softmax->beta > 0) return RowMap{"softmax", kernels.softmax, softmax->beta, 12};
    return {};
  }
  const auto& axes = graph.tensor(node.inputs[1]).constant;
  const int rank = input.shape.rank();
  if (!axes || input.shape.back() == 1 ||
      ops::reduced_axes(axes->values<int32_t>(), rank) != 1U << (rank - 1)) {
    return {};
  }
  // clang-format off
  switch (node.op.get<ops::Reduce>().kind) {
    case ops::ReduceKind::max:  return RowMap{"max", kernels.max};
    case ops::ReduceKind::mean: return RowMap{"mean", kernels.mean};
    case ops::ReduceKind::min:  return RowMap{"min", kernels.min};
    case ops::ReduceKind::sum:  return RowMap{"sum", kernels.sum};
    default:                    return {};
  }
  // clang-format on
}

/// Turns nodes into instructions, one after another.
class RowProgram {
 public:
  RowProgram(const StepBuilder& builder, const Dims& matrix)
      : builder_(builder), columns_(matrix.back()), rows_(matrix.product(0, matrix.rank() - 1)) {}

  /// False if `node` mixes rows or has no kernel.
  bool append(const Node& node) {
    if (node.outputs.size() != 1 || builder_.info(node.outputs[0]).dtype != DType::float32) {
      return false;
    }
    if (node.op.is<ops::Reshape, ops::Squeeze, ops::ExpandDims>()) return append_view(node);
    std::optional<Instruction> instruction = translate(node);
    if (!instruction) return false;
    results_[node.outputs[0]] = {instruction->layout, false, instructions.size()};
    instructions.push_back(std::move(*instruction));
    return true;
  }

  std::vector<Instruction> instructions;
  std::vector<TensorId> inputs;

 private:
  /// Accepts a reshape only of the newest result, so that the last instruction always gives the
  /// step's output.
  bool append_view(const Node& node) {
    const auto source = results_.find(node.inputs[0]);
    if (source == results_.end() || source->second.index + 1 != instructions.size()) return false;
    results_[node.outputs[0]] = source->second;
    return true;
  }

  /// Dimensions are compared as expressions, so that sizes which are equal by chance do not count.
  bool is_matrix(const Dims& shape) const {
    return shape.rank() > 0 && shape.back() == columns_ &&
           shape.element_count() == rows_ * columns_;
  }

  /// How `shape` broadcasts to a result of that layout.
  std::optional<Layout> layout_of(const Dims& shape, Layout result) const {
    const Dim count = shape.element_count();
    if (result == Layout::per_row && count == rows_) return Layout::per_row;
    if (result == Layout::matrix && is_matrix(shape)) return Layout::matrix;
    if (count == 1 && rows_ != 1) return Layout::one_value;
    if (result == Layout::per_row) return {};
    if (count == rows_ && (count == 1 || shape.back() == 1)) return Layout::per_row;
    if (count == columns_ && shape.back() == columns_) return Layout::per_column;
    return {};
  }

  bool add_operand(Instruction& instruction, TensorId id, Layout result) {
    const std::optional<Layout> layout = layout_of(builder_.dims(id), result);
    if (!layout || builder_.info(id).dtype != DType::float32) return false;
    if (const auto computed = results_.find(id); computed != results_.end()) {
      instruction.operands.push_back(computed->second);
      return computed->second.layout == *layout;
    }
    instruction.operands.push_back({*layout, true, inputs.size()});
    inputs.push_back(id);
    return true;
  }

  std::optional<Instruction> translate(const Node& node) {
    const Graph& graph = builder_.graph();
    if (const std::optional<RowMap> map =
            row_map(builder_.kernels<kernels::RowKernels>(), graph, node)) {
      Instruction instruction{*map, node.op.is<ops::Reduce>() ? Layout::per_row : Layout::matrix};
      if (!is_matrix(builder_.dims(node.inputs[0]))) return {};
      if (!add_operand(instruction, node.inputs[0], Layout::matrix)) return {};
      return instruction;
    }
    const Dims shape = builder_.dims(node.outputs[0]);
    if (!is_matrix(shape) && shape.element_count() != rows_) return {};
    Instruction instruction{.layout = is_matrix(shape) ? Layout::matrix : Layout::per_row};
    if (std::optional<UnaryMap> unary = unary_map(builder_.isa(), graph, node)) {
      instruction.map = std::move(*unary);
    } else if (std::optional<BinaryMap> binary = binary_map(builder_.isa(), graph, node)) {
      instruction.map = std::move(*binary);
    } else {
      return {};
    }
    for (const TensorId id : node.inputs) {
      if (!add_operand(instruction, id, instruction.layout)) return {};
    }
    return instruction;
  }

  const StepBuilder& builder_;
  Dim columns_;
  Dim rows_;
  std::map<TensorId, Operand> results_;
};

/// The longest run of nodes from `first` that works on rows and of whose results only the last is
/// read by other nodes.
std::vector<NodeId> find_run(const StepBuilder& builder, NodeId first, const Dims& matrix) {
  RowProgram program(builder, matrix);
  std::vector<NodeId> run;
  size_t closed = 0;
  std::set<NodeId> next{first};
  std::set<TensorId> results;
  int awaited_reads = 0;
  while (!next.empty() && run.size() < kMostNodes) {
    const NodeId id = next.extract(next.begin()).value();
    const Node& node = builder.node(id);
    if (builder.is_claimed(id) || !program.append(node)) break;
    run.push_back(id);
    for (const TensorId input : node.inputs) awaited_reads -= results.contains(input) ? 1 : 0;
    if (awaited_reads == 0) closed = run.size();
    results.insert(node.outputs[0]);
    awaited_reads += builder.uses(node.outputs[0]);
    const std::span<const NodeId> readers = builder.readers(node.outputs[0]);
    next.insert(readers.begin(), readers.end());
  }
  run.resize(closed);
  return run;
}

/// A result replaces an operand of its size that no later instruction reads.
void place_results(std::vector<Instruction>& instructions) {
  for (size_t i = 0; i < instructions.size(); ++i) {
    Instruction& instruction = instructions[i];
    const auto expires = [&](const Operand& operand) {
      const auto reads_it = [&](const Instruction& later) {
        return std::ranges::any_of(later.operands, [&](const Operand& other) {
          return !other.is_input && other.index == operand.index;
        });
      };
      return !operand.is_input && operand.layout == instruction.layout &&
             std::ranges::none_of(std::span(instructions).subspan(i + 1), reads_it);
    };
    const auto reused = std::ranges::find_if(instruction.operands, expires);
    instruction.place =
        reused != instruction.operands.end() ? instructions[reused->index].place : i;
  }
}

class RowsKernel final : public Kernel {
 public:
  RowsKernel(const Target& target, const Shapes& shapes,
             std::shared_ptr<const std::vector<Instruction>> program, TensorId matrix)
      : program_(std::move(program)),
        instructions_(*program_),
        columns_(static_cast<size_t>(shapes[matrix].back())),
        rows_(shapes.element_count(matrix) / columns_),
        piece_rows_(std::min(rows_, divide_up(kPieceBytes, columns_ * sizeof(float)))) {
    double cycles = 0;
    for (const Instruction& instruction : instructions_) {
      const bool is_wide = instruction.operands.front().layout == Layout::matrix ||
                           instruction.layout == Layout::matrix;
      const size_t vectors = is_wide ? divide_up(columns_, target.lanes()) + 4 : 1;
      cycles += static_cast<double>(rows_ * vectors) *
                std::visit([](const auto& map) { return map.cycles_per_vector; }, instruction.map);
    }
    tasks_ = std::min(rows_, task_count(cycles, target.workers()));
    for (size_t i = 0; i + 1 < instructions_.size(); ++i) {
      const Instruction& instruction = instructions_[i];
      results_at_[i] = instruction.place < i
                           ? results_at_[instruction.place]
                           : scratch_.reserve(piece_rows_ * stride(instruction.layout));
    }
  }

  ScratchSize scratch() const noexcept override { return {.worker = scratch_.size()}; }

  Status run(const StepContext& context) const noexcept override {
    parallel_for(*context.scheduler, tasks_, [&](size_t task, int worker) {
      const IndexRange rows = part_of(rows_, tasks_, task);
      for (size_t row = rows.begin; row < rows.end; row += piece_rows_) {
        const IndexRange piece{row, std::min(row + piece_rows_, rows.end)};
        for (const Instruction& instruction : instructions_) {
          execute(instruction, context, piece, context.scratch(worker));
        }
      }
    });
    return {};
  }

 private:
  /// From one row's values to the next row's.
  size_t stride(Layout layout) const noexcept {
    if (layout == Layout::matrix) return columns_ * sizeof(float);
    return layout == Layout::per_row ? sizeof(float) : 0;
  }

  void execute(const Instruction& instruction, const StepContext& context, IndexRange piece,
               std::byte* scratch) const noexcept {
    const bool is_flat = instruction.layout == Layout::per_row;
    const auto operand = [&](size_t i) -> kernels::BinaryOperand {
      const auto [layout, is_input, index] = instruction.operands[i];
      return {is_input ? context.inputs[index] + piece.begin * stride(layout)
                       : scratch + results_at_[index],
              stride(layout),
              layout == Layout::one_value || (layout == Layout::per_row && !is_flat)};
    };
    std::byte* const result = &instruction == &instructions_.back()
                                  ? context.outputs[0] + piece.begin * stride(instruction.layout)
                                  : scratch + results_at_[instruction.place];
    if (const auto* rows = std::get_if<RowMap>(&instruction.map)) {
      rows->function({operand(0).data, result, piece.size(), columns_, rows->scale});
    } else if (const auto* unary = std::get_if<UnaryMap>(&instruction.map)) {
      (*unary)(operand(0).data, result, piece.size() * (is_flat ? 1 : columns_));
    } else {
      (*std::get_if<BinaryMap>(&instruction.map))(
          {operand(0), operand(1), result, stride(Layout::matrix), is_flat ? 1 : piece.size(),
           is_flat ? piece.size() : columns_});
    }
  }

  std::shared_ptr<const std::vector<Instruction>> program_;
  std::span<const Instruction> instructions_;
  /// By instruction, where in the scratch its result goes. That of the last is the output.
  std::array<size_t, kMostNodes> results_at_{};
  size_t columns_;
  size_t rows_;
  size_t piece_rows_;
  size_t tasks_ = 1;
  ScratchLayout scratch_;
};

Step make_rows_step(StepBuilder& builder, NodeId id) {
  const TensorId input = builder.node(id).inputs[0];
  const Dims matrix = builder.dims(input);
  // An RMS norm starts one node earlier, with the squares.
  const NodeId before = builder.private_producer(input);
  std::vector<NodeId> run;
  if (before != NodeId::none) run = find_run(builder, before, matrix);
  if (run.size() < 2) run = find_run(builder, id, matrix);

  Step step;
  RowProgram program(builder, matrix);
  for (const NodeId node : run) {
    program.append(builder.node(node));
    step.outputs = {builder.claim(step, node)};
  }
  step.inputs = program.inputs;
  for (const Instruction& instruction : program.instructions) {
    step.name += step.name.empty() ? "rows: " : " + ";
    step.name +=
        std::visit([](const auto& map) -> std::string_view { return map.name; }, instruction.map);
  }
  place_results(program.instructions);
  builder.finish<RowsKernel>(
      step, std::make_shared<const std::vector<Instruction>>(std::move(program.instructions)),
      input);
  return step;
}

}  // namespace

bool works_on_rows(const Graph& graph, const Node& node) {
  return row_map({}, graph, node).has_value();
}

extern const StepMaker rows_step = {.covers = works_on_rows, .make = make_rows_step};

}  // namespace ferrule::cpu
