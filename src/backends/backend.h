// The interface between the compiler and a backend: the compiler offers runs of nodes (Partition),
// and the backend returns steps whose kernels the runtime calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <algorithm>
#include <functional>
#include <utility>
#include "ferrule/scheduler.h"
#include "graph/graph.h"
#include "graph/node_operands.h"
#include "ops/core/context.h"
#include "platform/float_mode.h"

namespace ferrule {

/// The memory and threads that a step runs with. Each tensor is followed by kReadSlack readable
/// bytes. Scratch is aligned, and holds garbage when the step starts.
struct StepContext {
  /// In the order of Step::inputs and Step::outputs.
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  Scheduler* scheduler = nullptr;
  std::byte* shared_scratch = nullptr;
  std::byte* worker_scratch = nullptr;
  /// The distance from one worker's scratch to the next.
  size_t worker_scratch_stride = 0;
  /// Empty, or a place for the seconds that each of Step::parts takes by the device's own clock.
  /// A device that has no clock leaves them as they are.
  std::span<double> part_seconds;

  std::byte* scratch(int worker) const noexcept {
    return worker_scratch + static_cast<size_t>(worker) * worker_scratch_stride;
  }
};

struct ScratchSize {
  /// For all workers together.
  size_t shared = 0;
  /// For each worker.
  size_t worker = 0;

  void include(ScratchSize other) noexcept {
    shared = std::max(shared, other.shared);
    worker = std::max(worker, other.worker);
  }
};

/// The compiled form of a step, for one set of shapes. It has no mutable state: executions on many
/// threads share it.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  virtual ScratchSize scratch() const noexcept { return {}; }
  /// Bytes of a device's memory that one run needs for its tensors.
  virtual size_t device_bytes() const noexcept { return 0; }
  virtual Status run(const StepContext& context) const noexcept = 0;
};

/// Makes a step's kernel for the shapes of a call. Several threads may call it at once, so it packs
/// no weights and does no arithmetic on Dims.
using Binder = std::function<std::shared_ptr<const Kernel>(const Shapes& shapes)>;

/// A step's offer to let one of its inputs and one of its outputs share memory, which saves a copy
/// or arena space. The memory planner accepts only if no value that is still needed would be
/// overwritten, so the kernel must give the right result whether or not the memory is shared.
struct MemoryAlias {
  enum class Kind : uint8_t {
    overwrite,        ///< The output may replace the input, which is at least as large.
    output_in_input,  ///< The output is the input's bytes from `offset`.
    input_in_output,  ///< The input is the output's bytes from `offset`.
  };
  Kind kind;
  TensorId input;
  TensorId output;
  Dim offset = 0;
};

/// A step's offer to turn an input into an output where it lies, in a call in which they have one
/// shape. That saves copying what stays the same, such as most of a cache.
struct InPlaceUpdate {
  TensorId input;
  TensorId output;
};

/// One kernel call that stands for one node or for several fused ones.
struct Step {
  /// What the profile calls the kernel, such as "conv-f32 6x16".
  std::string name;
  /// The nodes that it covers, in graph order.
  std::vector<NodeId> nodes;
  /// What the kernel reads at run time: packed weights are not listed. May hold TensorId::none.
  std::vector<TensorId> inputs;
  /// Results of `nodes` that are not listed here are fused away.
  std::vector<TensorId> outputs;
  /// For the shapes that the graph holds. Null for a step that the runtime itself runs: see
  /// runtime/host_step.h.
  std::shared_ptr<const Kernel> kernel;
  /// Null when `kernel` serves every call.
  Binder bind;

  std::vector<MemoryAlias> aliases;
  std::vector<InPlaceUpdate> updates;

  /// Bytes of constants that the kernel holds in a form of its own.
  size_t packed_bytes = 0;
  /// Declared by a fast convolution algorithm, whose rounding errors spread over a tile. Each
  /// result of the step's Conv may be off by a further `tile_error` * u * S, where u is the unit
  /// roundoff and S is the largest sum of |x * w| in the result's output channel.
  float tile_error = 0;
  /// Whether the kernel runs with subnormal floats taken for zero.
  bool flushes_subnormals = false;
  /// Why the step runs on another backend than the program's; empty when it does not.
  std::string fallback_reason;

  /// Whether the step rounds its float32 outputs to float16, and may hold constant factors, such as
  /// a filter, as float16 too. It takes other inputs as they are, and computes in float32.
  bool stores_halves = false;
  /// The device_bytes() of `kernel`.
  size_t device_arena_bytes = 0;
  /// The steps that Backend::join made this one of, in order. Each can still run alone, and gives
  /// the same bits when it does.
  std::vector<Step> parts;
};

/// Runs a kernel of `step`, and leaves the thread's floating-point mode as it was.
inline Status run_kernel(const Step& step, const Kernel& kernel,
                         const StepContext& context) noexcept {
  if (!step.flushes_subnormals) return kernel.run(context);
  const auto mode = platform::FloatMode::of_this_thread();
  const platform::ScopedFloatMode scope(mode.flushing_subnormals(), mode);
  return kernel.run(context);
}

/// Gives a step that has all its nodes a kernel, and keeps `bind` if their shapes can vary.
inline void set_kernel(Step& step, const Graph& graph, Binder bind) {
  step.kernel = bind(graph);
  const auto varies = [&](NodeId id) { return is_symbolic(graph, graph.node(id)); };
  if (std::ranges::any_of(step.nodes, varies)) step.bind = std::move(bind);
}

/// Nodes that one backend has accepted, in order. Those of a device are consecutive. On the
/// processor, another backend's nodes may lie between them: each step runs in the place of its last
/// node, which must be the one that gives its outputs.
struct Partition {
  /// The graph outlives the steps that are made from it. Its shapes are those of an example, so a
  /// choice that other sizes would overturn needs a guard: see graph/symbolic/dim.h.
  const Graph& graph;
  std::span<const NodeId> nodes;
  /// By TensorId, how many node inputs in the whole plan read the tensor, plus one if it outlives
  /// the plan. A tensor can be fused away only when one step accounts for all of these uses.
  std::span<const int32_t> uses;
  /// False asks for one step per node.
  bool fuse = true;
  int workers = 1;
  /// By NodeId, nonzero where the results stay float32 at any precision. Empty when none does.
  std::span<const uint8_t> keeps_fp32;
  /// False asks a backend with memory of its own to give each tensor a separate place there.
  bool share_memory = true;
  /// Whether other plans of the program are likely to read the same weights at very different
  /// sizes, as for a prompt and for one token. The weights should then have one layout for all.
  bool sizes_vary = false;
};

/// A rough estimate of the time to hand work to a backend that has memory of its own.
struct TransferCost {
  /// For each joined step: submitting it and waiting for it.
  double seconds_per_step = 0;
  /// For each byte of that step's inputs and outputs.
  double seconds_per_byte = 0;
};

/// Turns nodes into steps. One instance serves one program, and may keep packed weights for all of
/// that program's plans. Calls to compile() never overlap.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual std::string_view name() const noexcept = 0;
  /// The instruction set or device that the backend runs on.
  virtual std::string_view target() const noexcept = 0;
  /// Why the backend cannot run `node`; nothing when it can.
  virtual std::optional<std::string> refusal(const Graph& graph, const Node& node) const = 0;
  /// Steps that cover each node of `partition` once, in an order in which they can run.
  virtual std::vector<Step> compile(const Partition& partition) = 0;
  /// The steps that a plan runs in place of `steps`, which are all that compile() made of
  /// `partition`. A device joins them into one step, whose outputs are only the tensors that
  /// `partition.uses` shows to be read elsewhere: the others never leave the device.
  virtual std::vector<Step> join(std::vector<Step> steps, const Partition& /*partition*/) {
    return steps;
  }
  /// Whether a device's steps bind to the shapes of each call, as the processor's do. Otherwise
  /// each set of shapes gets a plan of its own.
  virtual bool binds_shapes() const noexcept { return false; }
  virtual TransferCost transfer_cost() const noexcept { return {}; }
};

}  // namespace ferrule
