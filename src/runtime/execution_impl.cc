#include "runtime/execution_impl.h"

#include <algorithm>

#include "base/fail.h"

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

}  // namespace

ExecutionImpl::ExecutionImpl(Program program, const ExecutionOptions& options)
    : program_(std::move(program)), slots_(program_.impl().source_graph().tensors.size()) {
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
  check_fits(id, value);
  store(id, value, State::ready);
  for (const TensorId held : held_) {
    if (program().producer(held) >= 0) slot(held).state = State::absent;
  }
  position_ = 0;
}

void ExecutionImpl::feed(TensorId id, const Tensor& value) {
  check_fits(id, value);
  const Tensor* known = program().known_value(id);
  if (known != nullptr && !std::ranges::binary_search(overridden_, id)) {
    if (!std::ranges::equal(known->bytes(), value.bytes())) {
      program().check_replaceable(id);
      insert_sorted(overridden_, id);
      bindings_changed_ = true;
    } else if (program().main_plan().graph->tensor(id).constant) {
      return;  // A resumed run is handed back its own folded weights, which can stay packed.
    }
  }
  store(id, value, State::fed);
}

void ExecutionImpl::run(int begin, int end) {
  check_range(begin, end);
  if (begin == end && begin == position_) return;
  check_fed_tensors_are_used(begin);
  prepare_plan(begin, end);
  drop_stale_tensors(begin);
  position_ = begin;
  runner_.run(observer_);
  for (const TensorId id : runner_.plan()->outputs) slot(id).state = State::ready;
  position_ = end;
}

void ExecutionImpl::check_range(int begin, int end) const {
  if (begin < 0 || begin > end || end > operator_count()) {
    fail(ErrorCode::invalid_argument, "cannot run operators [{}, {}): the model has [0, {})", begin,
         end, operator_count());
  }
}

const Tensor& ExecutionImpl::read(TensorId id) const {
  const Slot& held = slots_[index_of(id)];
  if (held.state != State::absent) return *held.tensor;
  const Graph& graph = program().source_graph();
  const int producer = program().producer(id);
  if (producer >= position_) {
    fail_on_tensor(
        ErrorCode::invalid_argument, graph, id,
        fmt::format("comes from {}, which has not run yet", describe_operator(graph, producer)));
  }
  const Plan& plan = runner_.plan() != nullptr ? *runner_.plan() : program().main_plan();
  if (const auto& constant = plan.graph->tensor(id).constant) return *constant;
  if (producer < 0) fail_on_tensor(ErrorCode::invalid_argument, graph, id, "has not been set");
  fail_on_tensor(ErrorCode::invalid_argument, graph, id,
                 fmt::format("was fused away, overwritten or never computed; to read it, keep the "
                             "output of {} and run that operator",
                             describe_operator(graph, producer)));
}

Tensor& ExecutionImpl::storage(TensorId id) {
  Slot& held = slot(id);
  if (!held.tensor) {
    held.tensor = std::make_unique<Tensor>(program().source_graph().info(id));
    held_.push_back(id);
  }
  return *held.tensor;
}

void ExecutionImpl::check_fits(TensorId id, const Tensor& value) const {
  const Graph& graph = program().source_graph();
  const TensorInfo& wanted = graph.info(id);
  if (value.dtype() != wanted.dtype || value.shape() != wanted.shape) {
    const bool nchw = value.shape() != wanted.shape && looks_like_nchw(value.shape(), wanted.shape);
    fail_on_tensor(
        ErrorCode::invalid_input, graph, id,
        fmt::format("is {}, and was given {}{}", to_string(wanted), to_string(value.info()),
                    nchw ? ", which looks like NCHW: transpose it to NHWC" : ""));
  }
}

void ExecutionImpl::store(TensorId id, const Tensor& value, State state) {
  std::ranges::copy(value.bytes(), storage(id).mutable_bytes().begin());
  slot(id).state = state;
}

/// An edit that a run would pass over in silence is a mistake.
void ExecutionImpl::check_fed_tensors_are_used(int begin) const {
  const Graph& graph = program().source_graph();
  for (const TensorId id : held_) {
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

/// Forgets the results that a run from `begin` outdates, and frees those that nothing needs.
void ExecutionImpl::drop_stale_tensors(int begin) {
  std::erase_if(held_, [&](TensorId id) {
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
  const Plan* current = runner_.plan();
  if (current != nullptr && !bindings_changed_ && current->request.begin == begin &&
      current->request.end == end) {
    for (const TensorId id : current->inputs) check_present(id, begin);
    return;
  }
  const bool optimize = program().options().optimize;
  std::shared_ptr<const Plan> plan =
      program().plan({begin, end, keep_, overridden_, optimize, optimize});
  for (const TensorId id : plan->inputs) check_present(id, begin);
  runner_.bind(std::move(plan), program().scheduler(),
               [this](TensorId id) { return storage(id).mutable_bytes().data(); });
  bindings_changed_ = false;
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
