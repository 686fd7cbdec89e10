// Loads a model of any format, compiles it for the reference and the cpu backend, and runs it.
//
// The input is the model file and nothing else, so that the command can read a finding. Its hash
// chooses the options and the data.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/interrupt.h"
#include "compiler/program_impl.h"
#include "data/read_file.h"
#include "ferrule/diff.h"
#include "ferrule/execution.h"
#include "formats/extract.h"
#include "fuzzer.h"
#include "support/failing_allocation.h"
#include "tensor/generate.h"
#include "work.h"

namespace ferrule::fuzzing {
namespace {

// These keep a run to a fraction of a second, so that one that does not end is a finding.
constexpr size_t kMaxMemory = size_t{512} << 10;
constexpr int64_t kMaxIterations = 8;
constexpr int kMaxSteps = 2000;
constexpr double kMaxWork = 1 << 20;

class StepLimit final : public InterruptHandler {
  void check() override {
    if (++steps_ > kMaxSteps) fail(ErrorCode::cancelled, "too many steps");
  }
  int steps_ = 0;
};

/// Has the work cut up as for three threads, and does it in a fixed order.
class SerialScheduler final : public Scheduler {
  int workers() const noexcept override { return 3; }
  void parallel_for(size_t count, Task task, const void* context) noexcept override {
    for (size_t i = count; i-- > 0;) task(context, i, static_cast<int>(i % 3));
  }
};

bool has_floats(const Module& module) {
  return std::ranges::any_of(module.graphs, [](const Graph& graph) {
    return std::ranges::any_of(graph.tensors, [](const TensorDef& tensor) {
      return is_float(tensor.info.dtype) || tensor.info.dtype == DType::complex64;
    });
  });
}

bool is_affordable(const Graph& graph) { return work_in(graph, kMaxMemory) <= kMaxWork; }

class Trial {
 public:
  explicit Trial(Bytes file) : random_(std::hash<std::string_view>()(processing::as_text(file))) {
    if (one_in(8)) failure_.emplace(below(size_t{4} << below(9)));
    model_ = Model::load(file);
  }

  void run() {
    if (!std::ranges::all_of(model_->module().graphs, is_affordable)) return;
    CompileOptions options = choose_options();
    options.backend = "reference";
    Program reference = model_->compile(options);
    options.backend = "cpu";
    Program cpu = model_->compile(options);
    if (!cpu.inputs().empty() && one_in(8)) {
      const auto shapes = choose_shapes(cpu.inputs());
      reference = reference.resized(shapes);
      cpu = cpu.resized(shapes);
    }
    if (!is_affordable(cpu.impl().source_graph()) || !make_inputs(cpu.inputs())) return;
    // Fusion can do without a tensor for which the reference has no room, so the reference goes
    // first: what it can run is little work.
    const std::vector<Tensor> expected = outputs_of(reference);
    compare(outputs_of(cpu), expected);
    if (one_in(16)) diff(cpu, {.inputs = inputs_});
    if (one_in(8)) cut(cpu);
  }

 private:
  size_t below(size_t bound) { return random_.bits() % bound; }
  bool one_in(int odds) { return below(odds) == 0; }
  int below(int bound) { return static_cast<int>(below(static_cast<size_t>(bound))); }

  CompileOptions choose_options() {
    CompileOptions options{.threads = 1,
                           .isa = one_in(4) ? "scalar" : "",
                           .optimize = !one_in(8),
                           .max_memory = kMaxMemory,
                           .max_iterations = kMaxIterations};
    if (one_in(4)) options.scheduler = std::make_shared<SerialScheduler>();
    const std::vector<std::string> signatures = model_->signatures();
    if (!signatures.empty() && one_in(2)) options.signature = signatures[below(signatures.size())];
    return options;
  }

  std::map<std::string, Shape> choose_shapes(const std::vector<TensorSpec>& inputs) {
    const TensorSpec& input = inputs[below(inputs.size())];
    Index dimensions = input.info.shape.extents();
    if (dimensions.rank() > 0) dimensions[below(dimensions.rank())] = below(10);
    return {{input.name, Shape(dimensions)}};
  }

  /// False when they would take more than a run may.
  bool make_inputs(const std::vector<TensorSpec>& specs) {
    size_t bytes = 0;
    for (const TensorSpec& spec : specs) {
      bytes += spec.info.byte_size();
      if (bytes > kMaxMemory) return false;
      inputs_.push_back(make_input(spec.info));
    }
    return true;
  }

  /// Usual values, likely indices and dimensions, or any bits.
  Tensor make_input(const TensorInfo& info) {
    const bool is_plain = info.dtype == DType::boolean || info.is_quantized();
    if (is_plain || one_in(3)) return generate(info, {}, random_.bits());
    Tensor tensor =
        generate(info, {Generator::Kind::uniform, one_in(4) ? -2.0 : 0.0, 6}, random_.bits());
    const std::span<std::byte> bytes = tensor.mutable_bytes();
    const size_t size = dtype_size(info.dtype);
    while (!bytes.empty() && one_in(3)) {
      // Of integers, the extremes and -1. Of floats, NaN and both zeros.
      const auto element = bytes.subspan(below(tensor.element_count()) * size, size);
      std::ranges::fill(element, one_in(2) ? std::byte{0} : std::byte{0xFF});
      element.back() ^= one_in(4) ? static_cast<std::byte>(below(256)) : std::byte{0x80};
    }
    return tensor;
  }

  std::vector<Tensor> outputs_of(const Program& program) {
    Execution execution(program, {.keep_all = one_in(8)});
    for (int i = 0; const Tensor& input : inputs_) execution.set_input(i++, input);
    const int stop = one_in(8) ? below(program.operator_count() + 1) : 0;
    if (stop > 0) execution.run_to(stop);
    execution.run_from(stop);
    std::vector<Tensor> outputs;
    outputs.reserve(program.outputs().size());
    for (int i = 0; i < std::ssize(program.outputs()); ++i) outputs.push_back(execution.output(i));
    return outputs;
  }

  void compare(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) const {
    if (has_floats(model_->module())) return;
    const auto same = [](const Tensor& a, const Tensor& b) {
      return a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
    };
    require(std::ranges::equal(actual, expected, same), "integer results have the same bits");
  }

  void cut(const Program& program) {
    if (program.operator_count() == 0) return;
    const int begin = below(program.operator_count());
    const int end = begin + 1 + below(program.operator_count() - begin);
    Model::load(
        extract_operators(model_->module(), program.impl().graph_index(), begin, end).bytes);
  }

  Random random_;
  StepLimit step_limit_;
  std::optional<testing::FailingAllocation> failure_;
  std::optional<Model> model_;
  std::vector<Tensor> inputs_;
};

}  // namespace

void fuzz(Bytes input) { Trial(input).run(); }

}  // namespace ferrule::fuzzing
