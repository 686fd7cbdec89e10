#include "runtime/execution_impl.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "compiler/replaceable.h"
#include "compiler/specialize.h"
#include "runtime/bound_memory.h"
#include "tensor/convert.h"

namespace ferrule {
namespace {

void insert_sorted(std::vector<TensorId>& ids, TensorId id) {
  const auto place = std::ranges::lower_bound(ids, id);
  if (place == ids.end() || *place != id) ids.insert(place, id);
}

bool looks_like_nchw(const Shape& given, const Shape& wanted) {
  return given.rank() == 4 && wanted.rank() == 4 &&
         Shape{given[0], given[2], given[3], given[1]} == wanted;
}

[[noreturn]] void fail_on_tensor(ErrorCode code, const Graph& graph, TensorId id,
                                 const std::string& problem) {
  throw Error(code, fmt::format("{} {}", describe_tensor(graph, id), problem), std::nullopt,
              graph.tensor(id).name);
}

/// Copies, and turns each non-zero bool into 1: a caller may use any non-zero byte for true, while
/// a C++ bool must be 0 or 1.
void copy_elements(DType dtype, std::span<const std::byte> from, std::span<std::byte> to) {
  if (from.data() != to.data()) {
    convert_elements(dtype, from.data(), dtype, to.data(), from.size() / dtype_size(dtype));
  }
}

}  // namespace

ExecutionImpl::ExecutionImpl(Program program, const ExecutionOptions& options)
    : program_(std::move(program)),
      host_(program_.impl().compiler()),
      slots_(program_.impl().source_graph().tensors.size()),
      runner_(&host_) {
  for (const TensorRef& tensor : options.keep) keep_.push_back(program_.impl().resolve(tensor));
  if (options.keep_all) {
    for (const SourceOperator& op : program_.impl().source_graph().operators) {
      keep_.insert(keep_.end(), op.outputs.begin(), op.outputs.end());
    }
  }
  std::ranges::sort(keep_);
  keep_.erase(std::unique(keep_.begin(), keep_.end()), keep_.end());
}

void ExecutionImpl::set_input(TensorId id, const Tensor& value) {
  check_fits(id, value, /*may_resize=*/true);
  store(id, value, State::ready);
  shapes_changed_ |= value.shape() != program().source_graph().info(id).shape;
  rewind();
}

void ExecutionImpl::rewind() noexcept {
  if (!std::exchange(has_results_, false)) return;
  for (const TensorId held : listed_) {
    if (program().producer(held) >= 0) slot(held).state = State::absent;
  }
  position_ = 0;
}

/// Switches to the program for the inputs' current shapes. set_input() cannot do this, since inputs
/// change one at a time and their shapes may fit only together.
void ExecutionImpl::follow_input_shapes() {
  if (!shapes_changed_) return;
  std::vector<Shape> shapes;
  for (const TensorId id : program().source_graph().inputs) shapes.push_back(shape_of(id));
  program_ = Program(std::make_shared<const ProgramImpl>(program(), shapes));
  shapes_changed_ = false;
  plan_is_stale_ = true;
}

void ExecutionImpl::feed(TensorId id, const Tensor& value) {
  follow_input_shapes();
  check_fits(id, value, /*may_resize=*/false);
  const std::shared_ptr<const Tensor> known = program().known_value(id);
  if (known != nullptr && !std::ranges::binary_search(overridden_, id)) {
    if (!std::ranges::equal(known->bytes(), value.bytes())) {
      check_replaceable(program().model().module(), program().source_graph(), id);
      insert_sorted(overridden_, id);
      plan_is_stale_ = true;
    } else if (program().main_plan().graph->tensor(id).constant) {
      // The value equals the folded constant, as when a caller resumes from live_tensors().
      // Ignoring it lets the plan go on using its packed weights.
      return;
    }
  }
  store(id, value, State::fed);
  has_results_ = true;
}

void ExecutionImpl::run(int begin, int end) {
  check_range(begin, end);
  if (begin == end && begin == position_) return;
  follow_input_shapes();
  check_fed_tensors_are_used(begin);
  apply_bindings(begin == 0 && end == operator_count());
  prepare_plan(begin, end);
  const Plan& plan = *runner_.plan();
  const auto is_dynamic = [&](TensorId id) { return plan.graph->tensor(id).dynamic; };
  for (const TensorId id : plan.inputs) {
    if (is_dynamic(id)) runner_.dynamic_value(id) = slot(id).tensor;
  }
  drop_stale_tensors(begin);
  has_results_ = true;
  position_ = begin;
  host_.start_run();
  runner_.run(observer_);
  for (const TensorId id : plan.outputs) {
    if (is_dynamic(id)) listed_slot(id).tensor = std::move(runner_.dynamic_value(id));
    slot(id).state = State::ready;
  }
  position_ = end;
  deliver_outputs();
}

void ExecutionImpl::check_range(int begin, int end) const {
  if (begin < 0 || begin > end || end > operator_count()) {
    fail(ErrorCode::invalid_argument, "cannot run operators [{}, {}): the model has [0, {})", begin,
         end, operator_count());
  }
}

const Tensor& ExecutionImpl::read(TensorId id) const {
  const Slot& held = slots_[index_of(id)];
  const Graph& graph = program().source_graph();
  if (held.state != State::absent) {
    if (held.borrowed.empty()) return *held.tensor;
    const TensorInfo& info = graph.info(id);
    held.view = std::make_unique<Tensor>(
        Tensor::borrow({info.dtype, shape_of(id), info.quantization}, held.borrowed));
    return *held.view;
  }
  const int producer = program().producer(id);
  if (producer >= position_) {
    fail_on_tensor(
        ErrorCode::invalid_argument, graph, id,
        fmt::format("comes from {}, which has not run yet", describe_operator(graph, producer)));
  }
  const Plan& plan = runner_.plan() != nullptr ? *runner_.plan() : program().main_plan();
  if (const auto own = plan.constants.find(id); own != plan.constants.end()) return *own->second;
  if (const auto& constant = plan.graph->tensor(id).constant) {
    program().compiler()->check_constants();
    return *constant;
  }
  if (producer < 0) fail_on_tensor(ErrorCode::invalid_argument, graph, id, "has not been set");
  fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                 fmt::format("was fused away, overwritten or never computed; to read it, keep the "
                             "output of {} and run that operator",
                             describe_operator(graph, producer)));
}

ExecutionImpl::Slot& ExecutionImpl::listed_slot(TensorId id) {
  if (!slot(id).is_listed) listed_.push_back(id);
  slot(id).is_listed = true;
  return slot(id);
}

std::span<std::byte> ExecutionImpl::storage(TensorId id, const Shape& shape) {
  Value& tensor = listed_slot(id).tensor;
  const TensorDef& declared = program().source_graph().tensor(id);
  // A dynamic tensor may share its memory with a variable or a constant, so that is never reused.
  if (!tensor || declared.dynamic || tensor->shape() != shape) {
    tensor = host_.allocate({declared.info.dtype, shape, declared.info.quantization});
  }
  return {const_cast<std::byte*>(tensor->bytes().data()), tensor->bytes().size()};
}

/// The shape that an input was last given, or else the program's.
const Shape& ExecutionImpl::shape_of(TensorId id) const noexcept {
  const Value& tensor = slots_[index_of(id)].tensor;
  return tensor && program().producer(id) < 0 ? tensor->shape()
                                              : program().source_graph().info(id).shape;
}

void ExecutionImpl::check_fits(TensorId id, const Tensor& value, bool may_resize) const {
  const Graph& graph = program().source_graph();
  const TensorInfo& wanted = graph.info(id);
  const bool has_shape = value.shape() == wanted.shape || graph.tensor(id).dynamic ||
                         (may_resize && fits_free_axes(graph.tensor(id), value.shape()));
  if (value.dtype() != wanted.dtype || !has_shape) {
    const bool nchw = value.shape() != wanted.shape && looks_like_nchw(value.shape(), wanted.shape);
    // A free axis is shown as -1, since its present dimension is not what is wrong.
    const Index shown = may_resize ? make_spec(graph, id).shape_signature : wanted.shape.extents();
    fail_on_tensor(ErrorCode::invalid_input, graph, id,
                   fmt::format("is {}{}, and was given {}{}", to_string(wanted.dtype),
                               to_string(shown), to_string(value.info()),
                               nchw ? ", which looks like NCHW: transpose it to NHWC" : ""));
  }
}

void ExecutionImpl::store(TensorId id, const Tensor& value, State state) {
  const Value old = slot(id).tensor;  // `value` may be this very tensor.
  copy_elements(value.dtype(), value.bytes(), storage(id, value.shape()));
  slot(id).state = state;
  slot(id).borrowed = {};
  bound_inputs_.erase(index_of(id));
}

/// Throws if a run from `begin` would overwrite a fed tensor, or starts after its last reader: the
/// caller's edit would silently have no effect.
void ExecutionImpl::check_fed_tensors_are_used(int begin) const {
  const Graph& graph = program().source_graph();
  for (const TensorId id : listed_) {
    if (slots_[index_of(id)].state != State::fed) continue;
    const int producer = program().producer(id);
    if (producer >= begin) {
      fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                     fmt::format("was fed, and {} would overwrite it; run from operator {}",
                                 describe_operator(graph, producer), producer + 1));
    }
    const int reader = program().last_reader(id);
    if (reader >= 0 && reader < begin) {
      fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                     fmt::format("was fed, and no operator from {} on reads it; run from operator "
                                 "{} or an earlier one",
                                 begin, reader));
    }
  }
}

/// Marks absent the results that a run from `begin` computes again, and frees those that neither an
/// operator from `begin` on nor the caller needs.
void ExecutionImpl::drop_stale_tensors(int begin) {
  std::erase_if(listed_, [&](TensorId id) {
    Slot& held = slot(id);
    if (held.state == State::fed) held.state = State::ready;
    if (program().producer(id) >= begin) held.state = State::absent;
    if (program().last_reader(id) >= begin || outlives_runs(id)) return false;
    held = {};
    return true;
  });
}

bool ExecutionImpl::outlives_runs(TensorId id) const {
  return program().producer(id) < 0 || std::ranges::binary_search(keep_, id);
}

void ExecutionImpl::prepare_plan(int begin, int end) {
  const auto locator = [this](TensorId id) { return locate(id); };
  const Plan* current = runner_.plan();
  if (current != nullptr && !plan_is_stale_ && current->request.begin == begin &&
      current->request.end == end) {
    for (const TensorId id : current->inputs) check_present(id, begin);
    runner_.relocate(locator);
    return;
  }
  const bool optimize = program().options().optimize;
  std::shared_ptr<const Plan> plan =
      program().plan({begin, end, keep_, overridden_, optimize, optimize});
  for (const TensorId id : plan->inputs) check_present(id, begin);
  runner_.bind(std::move(plan), program().scheduler(), locator);
  plan_is_stale_ = false;
}

std::byte* ExecutionImpl::locate(TensorId id) {
  // The cast is safe: steps never write to a plan's inputs, and bound outputs are writable.
  if (!slot(id).borrowed.empty()) return const_cast<std::byte*>(slot(id).borrowed.data());
  return storage(id, program().source_graph().info(id).shape).data();
}

void ExecutionImpl::check_bindable(TensorId id, std::span<const std::byte> memory) const {
  const Graph& graph = program().source_graph();
  if (graph.tensor(id).dynamic) {
    fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                   "has a shape that only the run can tell, and cannot be bound");
  }
  const TensorInfo info{graph.info(id).dtype, shape_of(id)};
  if (memory.size() != info.byte_size() || (memory.data() == nullptr && !memory.empty())) {
    fail_on_tensor(ErrorCode::invalid_input, graph, id,
                   fmt::format("is {}, which takes {} bytes, and is bound to {}", to_string(info),
                               info.byte_size(), memory.data() == nullptr ? 0 : memory.size()));
  }
}

void ExecutionImpl::bind_input(TensorId id, std::span<const std::byte> memory) {
  check_bindable(id, memory);
  bound_inputs_.set(index_of(id), memory);
  if (memory.empty()) storage(id, shape_of(id));
  listed_slot(id).borrowed = memory;
  slot(id).state = State::ready;
  rewind();
}

void ExecutionImpl::bind_output(size_t port, std::span<std::byte> memory) {
  follow_input_shapes();
  const TensorId id = program().source_graph().outputs[port];
  check_bindable(id, memory);
  bound_outputs_.set(port, memory);
  if (program().producer(id) >= 0 && !slot(id).borrowed.empty()) slot(id).forget_borrowed();
}

void ExecutionImpl::unbind() noexcept {
  for (const TensorId id : listed_) {
    if (!slot(id).borrowed.empty()) slot(id).forget_borrowed();
  }
  for (const auto& input : bound_inputs_) slots_[input.key].forget_borrowed();
  bound_inputs_.clear();
  bound_outputs_.clear();
}

/// Decides which bound memory the steps use in place, and copies the other bound inputs. A partial
/// run uses none in place: its tensors must stay valid even if the caller changes that memory
/// before the next part.
void ExecutionImpl::apply_bindings(bool is_whole_run) {
  const Graph& graph = program().source_graph();
  if (const auto port = overlap_finder_.find(bound_inputs_, bound_outputs_)) {
    fail_on_tensor(ErrorCode::invalid_argument, graph, graph.outputs[*port],
                   "is bound to memory that overlaps that of another input or output");
  }
  for (const auto& [key, memory] : bound_inputs_) {
    const auto id = static_cast<TensorId>(key);
    const bool in_place = is_whole_run && suits_kernels(memory, graph.info(id).dtype);
    if (!in_place) copy_elements(graph.info(id).dtype, memory, storage(id, shape_of(id)));
    slot(id).borrowed = in_place ? memory : std::span<const std::byte>();
  }
  for (const auto& output : bound_outputs_) {
    const TensorId id = graph.outputs[output.key];
    check_bindable(id, output.memory);
    if (program().producer(id) < 0) continue;
    Slot& held = listed_slot(id);
    if (!is_whole_run && !held.borrowed.empty() && held.state != State::absent) {
      copy_elements(graph.info(id).dtype, held.borrowed, storage(id, shape_of(id)));
    }
    const bool in_place = is_whole_run && suits_kernels(output.memory, graph.info(id).dtype);
    held.borrowed = in_place ? output.memory : std::span<std::byte>();
    if (is_whole_run) held.state = State::absent;
  }
}

void ExecutionImpl::deliver_outputs() {
  for (const auto& [port, memory] : bound_outputs_) {
    const TensorId id = program().source_graph().outputs[port];
    if (program().producer(id) >= position_) continue;
    const Slot& held = slot(id);
    const std::span<const std::byte> bytes =
        held.state != State::absent && !held.borrowed.empty() ? held.borrowed : read(id).bytes();
    if (bytes.data() != memory.data()) std::copy_n(bytes.data(), bytes.size(), memory.data());
  }
}

void ExecutionImpl::check_present(TensorId id, int begin) const {
  if (slots_[index_of(id)].state != State::absent) return;
  const Graph& graph = program().source_graph();
  fail_on_tensor(
      ErrorCode::invalid_input, graph, id,
      program().producer(id) < 0
          ? "is an input, and has not been set"
          : fmt::format("is needed to run from operator {}; stop there first, or feed it", begin));
}

}  // namespace ferrule
