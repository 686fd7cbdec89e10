#include "runtime/execution_impl.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "compiler/replaceable.h"
#include "compiler/specialize.h"
#include "platform/memory.h"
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
      runner_(host_),
      carried_(program_.impl(), options.carry),
      shaped_(std::shared_ptr<void>(), &program_.impl()) {
  note_input_shapes(shapes_);
  std::vector<TensorId>& keep = request_.keep;
  for (const TensorRef& tensor : options.keep) keep.push_back(program_.impl().resolve(tensor));
  if (options.keep_all) {
    for (const SourceOperator& op : program_.impl().source_graph().operators) {
      keep.insert(keep.end(), op.outputs.begin(), op.outputs.end());
    }
  }
  std::ranges::sort(keep);
  keep.erase(std::unique(keep.begin(), keep.end()), keep.end());
}

void ExecutionImpl::set_input(TensorId id, const Tensor& value) {
  check_fits(program().source_graph(), id, value, /*may_resize=*/true);
  carry_over();
  shapes_changed_ |= value.shape() != shape_of(id);
  store(id, value, State::ready);
  rewind();
}

void ExecutionImpl::carry_over() {
  if (carried_.pairs.empty() || position_ < carried_.end) return;
  const Graph& graph = program().source_graph();
  for (const auto& [output, input] : carried_.pairs)
    check_fits(graph, input, read(output), /*may_resize=*/true);
  for (const auto& [output, input] : carried_.pairs) {
    if (slot(input).state == State::fed) continue;
    shapes_changed_ |= read(output).shape() != shape_of(input);
    const bool was_updated = tensors()[input] == tensors()[output];
    if (was_updated || (slot(output).state != State::absent && tensors().is_exclusive(output))) {
      tensors().hand_over(output, input);
      tensors().set(output, nullptr);
      listed_slot(input) = {.state = State::ready, .is_listed = true};
      bound_inputs_.erase(index_of(input));
    } else {
      store(input, read(output), State::ready);
    }
  }
  rewind();
}

void ExecutionImpl::run_graph(int begin, int end) {
  const auto forget_updated = [this] {
    for (const auto& [output, input] : carried_.pairs) {
      if (tensors()[input] == tensors()[output]) slot(input).state = State::absent;
    }
  };
  const bool may_update = begin == 0 && end >= carried_.last_use && bound_outputs_.empty();
  try {
    runner_.run(observer_, may_update ? carried_.spent : std::span<const TensorId>());
  } catch (...) {
    forget_updated();
    throw;
  }
  forget_updated();
}

std::optional<Tensor> ExecutionImpl::share(TensorId id) const {
  const bool is_result = slots_[index_of(id)].state != State::absent && program().producer(id) >= 0;
  return is_result ? runner_.tensors().share(id) : std::nullopt;
}

void ExecutionImpl::rewind() noexcept {
  if (!std::exchange(has_results_, false)) return;
  for (const TensorId held : listed_) {
    if (program().producer(held) >= 0) slot(held).state = State::absent;
  }
  position_ = 0;
}

void ExecutionImpl::note_input_shapes(std::vector<Shape>& shapes) const {
  shapes.clear();
  for (const TensorId id : program().source_graph().inputs) shapes.push_back(shape_of(id));
}

std::shared_ptr<const ProgramImpl> ExecutionImpl::program_for(
    const std::vector<Shape>& shapes) const {
  const auto shape = [](const TensorSpec& input) { return input.info.shape; };
  if (std::ranges::equal(shapes, program().inputs(), {}, {}, shape)) {
    return {std::shared_ptr<void>(), &program()};  // `program_` owns it.
  }
  return std::make_shared<const ProgramImpl>(program(), shapes);
}

const ProgramImpl& ExecutionImpl::shaped_program() const {
  if (!shaped_) shaped_ = program_for(shapes_);
  return *shaped_;
}

void ExecutionImpl::follow_input_shapes() {
  if (!shapes_changed_) return;
  std::vector<Shape> shapes;
  note_input_shapes(shapes);
  shaped_ = program_for(shapes);
  shapes_ = std::move(shapes);
  shapes_changed_ = false;
}

void ExecutionImpl::feed(TensorId id, const Tensor& value) {
  follow_input_shapes();
  const ProgramImpl& shaped = shaped_program();
  check_fits(shaped.source_graph(), id, value, /*may_resize=*/false);
  const std::shared_ptr<const Tensor> known = shaped.known_value(id);
  if (known != nullptr && !std::ranges::binary_search(request_.overridden, id)) {
    if (!std::ranges::equal(known->bytes(), value.bytes())) {
      check_replaceable(shaped.model().module(), shaped.source_graph(), id);
      insert_sorted(request_.overridden, id);
    } else if (shaped.is_folded(id)) {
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
  if (begin == 0) carry_over();
  if (!bound_outputs_.empty()) follow_input_shapes();
  check_fed_tensors_are_used(begin);
  apply_bindings(begin == 0 && end == operator_count());
  prepare_graph(begin, end);
  drop_stale_tensors(begin);
  known_.clear();
  has_results_ = true;
  position_ = begin;
  host_.start_run();
  if (begin == 0 || !host_.has_started_draws()) host_.start_draws();
  run_graph(begin, end);
  if (std::exchange(shapes_changed_, false)) {
    note_input_shapes(shapes_);
    shaped_ = nullptr;
  }
  for (const TensorId id : runner_.compiled()->outputs()) listed_slot(id).state = State::ready;
  position_ = end;
  deliver_outputs();
}

void ExecutionImpl::release_memory() {
  for (const TensorId id : listed_) {
    if (slot(id).state == State::absent && program().producer(id) >= 0) tensors().release(id);
  }
  known_.clear();
  host_.release_memory();
  runner_.release_memory();
  platform::return_free_memory();
}

void ExecutionImpl::check_range(int begin, int end) const {
  if (begin < 0 || begin > end || end > operator_count()) {
    fail(ErrorCode::invalid_argument, "cannot run operators [{}, {}): the model has [0, {})", begin,
         end, operator_count());
  }
}

const Tensor* ExecutionImpl::find(TensorId id) const noexcept {
  return slots_[index_of(id)].state == State::absent ? nullptr : runner_.tensors()[id].get();
}

const Tensor& ExecutionImpl::read(TensorId id) const {
  if (const Tensor* value = find(id)) return *value;
  const Graph& graph = program().source_graph();
  const int producer = program().producer(id);
  if (producer >= position_) {
    fail_on_tensor(
        ErrorCode::invalid_argument, graph, id,
        fmt::format("comes from {}, which has not run yet", describe_operator(graph, producer)));
  }
  const CompiledGraph* compiled = runner_.compiled();
  Value& known = known_[id];
  if (!known && compiled != nullptr) known = compiled->graph().tensor(id).constant.load();
  if (!known && shaped_program().is_folded(id)) known = shaped_program().known_value(id);
  if (known) return *known;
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
  listed_slot(id).is_borrowed = false;
  tensors().direct(id, {});
  std::byte* const data = tensors().allocate(id, program().source_graph().info(id), shape);
  return {data, tensors()[id]->bytes().size()};
}

void ExecutionImpl::borrow_input(TensorId id, std::span<const std::byte> memory) {
  if (memory.empty()) {
    storage(id, Shape(shape_of(id)));
    return;
  }
  tensors().borrow(id, program().source_graph().info(id), Shape(shape_of(id)), memory.data());
  listed_slot(id).is_borrowed = true;
}

/// An input keeps its shape, which the next binding must have. Its value is not read again.
void ExecutionImpl::forget_borrowed(TensorId id) noexcept {
  slot(id).is_borrowed = false;
  slot(id).state = State::absent;
  tensors().direct(id, {});
}

/// The shape that an input was last given, or else the program's.
const Shape& ExecutionImpl::shape_of(TensorId id) const noexcept {
  const Value& value = runner_.tensors()[id];
  return value ? value->shape() : program().source_graph().info(id).shape;
}

void ExecutionImpl::check_fits(const Graph& graph, TensorId id, const Tensor& value,
                               bool may_resize) const {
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
  // `value` may be a view of this very tensor, whose memory must then last through the copy.
  const Value& old = tensors()[id];
  const Value held = old && overlap(old->bytes(), value.bytes()) ? old : nullptr;
  const std::span<const std::byte> bytes = value.bytes();
  const DType dtype = value.dtype();
  slot(id).state = State::absent;
  copy_elements(dtype, bytes, storage(id, Shape(value.shape())));
  slot(id).state = state;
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
    tensors().release(id);
    return true;
  });
}

bool ExecutionImpl::outlives_runs(TensorId id) const {
  return program().producer(id) < 0 || std::ranges::binary_search(request_.keep, id);
}

void ExecutionImpl::prepare_graph(int begin, int end) {
  request_.begin = begin;
  request_.end = end;
  if (!program().compiler()->serves_all_shapes(request_)) {
    follow_input_shapes();
    runner_.load(shaped_program().compiled(request_));
  } else if (runner_.compiled() == nullptr || runner_.compiled()->request() != request_) {
    runner_.load(program().compiled(request_));
  }
  for (const TensorId id : runner_.compiled()->inputs()) check_present(id, begin);
  // Of these the nodes read only the shapes, so an input need not have been set.
  for (const TensorId id : runner_.compiled()->measured()) {
    if (program().producer(id) >= 0) check_present(id, begin);
    if (slot(id).state == State::absent) storage(id, Shape(shape_of(id)));
  }
}

void ExecutionImpl::check_bindable(const Graph& graph, TensorId id,
                                   std::span<const std::byte> memory) const {
  if (graph.tensor(id).dynamic) {
    fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                   "has a shape that only the run can tell, and cannot be bound");
  }
  const TensorInfo info{graph.info(id).dtype,
                        program().producer(id) < 0 ? shape_of(id) : graph.info(id).shape};
  if (memory.size() != info.byte_size() || (memory.data() == nullptr && !memory.empty())) {
    fail_on_tensor(ErrorCode::invalid_input, graph, id,
                   fmt::format("is {}, which takes {} bytes, and is bound to {}", to_string(info),
                               info.byte_size(), memory.data() == nullptr ? 0 : memory.size()));
  }
}

void ExecutionImpl::bind_input(TensorId id, const Tensor& view) {
  const Graph& graph = program().source_graph();
  if (view.bytes().empty() || graph.tensor(id).dynamic) return set_input(id, view);
  check_fits(graph, id, view, /*may_resize=*/true);
  carry_over();
  shapes_changed_ |= view.shape() != shape_of(id);
  tensors().borrow(id, graph.info(id), view.shape(), view.bytes().data());
  bind_input(id, view.bytes());
}

void ExecutionImpl::bind_input(TensorId id, std::span<const std::byte> memory) {
  carry_over();
  check_bindable(program().source_graph(), id, memory);
  bound_inputs_.set(index_of(id), memory);
  borrow_input(id, memory);
  slot(id).state = State::ready;
  rewind();
}

void ExecutionImpl::bind_output(size_t port, std::span<std::byte> memory) {
  follow_input_shapes();
  const TensorId id = program().source_graph().outputs[port];
  check_bindable(shaped_program().source_graph(), id, memory);
  bound_outputs_.set(port, memory);
  if (program().producer(id) >= 0 && slot(id).is_borrowed) forget_borrowed(id);
}

void ExecutionImpl::unbind() noexcept {
  for (const TensorId id : listed_) {
    if (slot(id).is_borrowed) forget_borrowed(id);
  }
  for (const auto& input : bound_inputs_) forget_borrowed(static_cast<TensorId>(input.key));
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
    if (is_whole_run && suits_kernels(memory, graph.info(id).dtype)) {
      borrow_input(id, memory);
    } else {
      copy_elements(graph.info(id).dtype, memory, storage(id, Shape(shape_of(id))));
    }
  }
  for (const auto& [port, memory] : bound_outputs_) {
    const TensorId id = graph.outputs[port];
    check_bindable(shaped_program().source_graph(), id, memory);
    if (program().producer(id) < 0) continue;
    Slot& held = listed_slot(id);
    if (!is_whole_run && held.is_borrowed && held.state != State::absent)
      store(id, *tensors()[id], held.state);
    held.is_borrowed = is_whole_run && suits_kernels(memory, graph.info(id).dtype);
    tensors().direct(id, held.is_borrowed ? memory : std::span<std::byte>());
    if (is_whole_run) held.state = State::absent;
  }
}

void ExecutionImpl::deliver_outputs() {
  for (const auto& [port, memory] : bound_outputs_) {
    const TensorId id = program().source_graph().outputs[port];
    if (program().producer(id) >= position_) continue;
    const std::span<const std::byte> bytes = read(id).bytes();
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
