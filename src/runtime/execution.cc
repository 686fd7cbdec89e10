// The public Execution class, which resolves names and positions and forwards to ExecutionImpl.
#include "ferrule/execution.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "runtime/execution_impl.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

TensorRef::Value parse_reference(std::string_view text) {
  const size_t colon = text.find(':');
  const std::optional<int> op = parse_number<int>(text.substr(0, colon));
  const std::optional<int> output =
      colon == std::string_view::npos ? 0 : parse_number<int>(text.substr(colon + 1));
  if (op && output) return TensorRef::OperatorOutput{*op, *output};
  return std::string(text);
}

/// A deep copy. A plain copy of a tensor that borrows bound memory would change with that memory.
Tensor own_copy(const Tensor& tensor) { return Tensor::from_bytes(tensor.info(), tensor.bytes()); }

/// `side` is "input" or "output".
TensorId port_at(const std::vector<TensorId>& ports, int index, std::string_view side) {
  if (index < 0 || index >= std::ssize(ports)) {
    fail(ErrorCode::invalid_argument, "there is no {} {}: the model has {}, numbered from 0", side,
         index, ports.size());
  }
  return ports[static_cast<size_t>(index)];
}

int port_named(const std::vector<TensorSpec>& ports, std::string_view name, std::string_view side) {
  const auto found = std::ranges::find(ports, name, &TensorSpec::name);
  if (found == ports.end()) {
    fail(ErrorCode::invalid_argument, "the model has no {} called {}; it has {}", side, quote(name),
         list_names(ports));
  }
  return static_cast<int>(found - ports.begin());
}

}  // namespace

TensorRef::TensorRef(const std::string& text) : value_(parse_reference(text)) {}

Execution::Execution(const Program& program, const ExecutionOptions& options)
    : impl_(std::make_unique<ExecutionImpl>(program, options)) {}
Execution::Execution(Execution&& other) noexcept = default;
Execution& Execution::operator=(Execution&& other) noexcept = default;
Execution::~Execution() = default;

void Execution::set_input(int index, const Tensor& value) {
  impl_->set_input(port_at(impl_->program().source_graph().inputs, index, "input"), value);
}

void Execution::set_input(std::string_view name, const Tensor& value) {
  set_input(port_named(impl_->program().inputs(), name, "input"), value);
}

void Execution::bind_input(int index, std::span<const std::byte> memory) {
  impl_->bind_input(port_at(impl_->program().source_graph().inputs, index, "input"), memory);
}

void Execution::bind_output(int index, std::span<std::byte> memory) {
  port_at(impl_->program().source_graph().outputs, index, "output");
  impl_->bind_output(static_cast<size_t>(index), memory);
}

void Execution::unbind() noexcept { impl_->unbind(); }
void Execution::release_memory() { impl_->release_memory(); }
void Execution::cancel() noexcept { impl_->host().cancel(); }
void Execution::reset_variables() { impl_->host().reset_variables(); }

void Execution::share_variables(Execution& other) {
  impl_->host().share_variables(other.impl_->host());
}

void Execution::run() { run_from(0); }

void Execution::run_to(int stop) {
  const bool goes_on = position() <= stop && position() < impl_->operator_count();
  run_from(goes_on ? position() : 0, stop);
}

void Execution::run_from(int start) { run_from(start, impl_->operator_count()); }
void Execution::run_from(int start, int stop) { impl_->run(start, stop); }
int Execution::position() const noexcept { return impl_->position(); }

int Execution::carry_stop() const noexcept { return impl_->carried().last_use; }

bool Execution::step() {
  if (position() == impl_->operator_count()) return false;
  run_from(position(), position() + 1);
  return true;
}

Tensor Execution::output(int index) const { return own_copy(peek_output(index)); }

const Tensor& Execution::peek_output(int index) const& {
  return impl_->read(port_at(impl_->program().source_graph().outputs, index, "output"));
}

Tensor Execution::output(std::string_view name) const {
  return output(port_named(impl_->program().outputs(), name, "output"));
}

Tensor Execution::fetch(const TensorRef& tensor) const {
  return own_copy(impl_->read(impl_->program().resolve(tensor)));
}

void Execution::feed(const TensorRef& tensor, const Tensor& value) {
  impl_->feed(impl_->program().resolve(tensor), value);
}

TensorSpec Execution::describe(const TensorRef& tensor) const {
  impl_->follow_input_shapes();
  return make_spec(impl_->shaped_program().source_graph(), impl_->program().resolve(tensor));
}

std::vector<TensorSpec> Execution::live_tensors(int stop) const {
  impl_->check_range(0, stop);
  impl_->follow_input_shapes();
  const ProgramImpl& program = impl_->shaped_program();
  const Graph& graph = program.source_graph();
  std::vector<TensorSpec> live;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    const auto id = static_cast<TensorId>(i);
    if (!graph.tensor(id).constant && program.producer(id) < stop &&
        program.last_reader(id) >= stop) {
      live.push_back(make_spec(graph, id));
    }
  }
  return live;
}

}  // namespace ferrule
