#include "runtime/execution_host.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"
#include "runtime/graph_runner.h"

namespace ferrule {

ExecutionHost::ExecutionHost(std::shared_ptr<Compiler> compiler)
    : compiler_(std::move(compiler)),
      memory_(compiler_->options().max_memory),
      variables_(std::make_shared<Variables>()) {}

ExecutionHost::~ExecutionHost() = default;

void ExecutionHost::call(size_t graph, std::span<const Value> inputs, std::vector<Value>& outputs) {
  check_cancelled();
  check_interrupt();
  // One iteration of a loop makes two calls: its condition and its body.
  if (const int64_t limit = compiler_->options().max_iterations; calls_++ / 2 > limit) {
    fail(ErrorCode::over_limit,
         "the model's loops took more than {} iterations; raise max_iterations if that is intended",
         limit);
  }
  std::unique_ptr<GraphRunner>& runner = subgraphs_[graph];
  if (!runner) runner = std::make_unique<GraphRunner>(*this);
  try {
    if (runner->compiled() == nullptr) runner->load(compiler_->compile_subgraph(graph));
    runner->call(inputs, outputs);
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("subgraph {}: {}", compiler_->file_number(graph), error.what()),
                error.op(), error.tensor());
  }
}

std::shared_ptr<Tensor> ExecutionHost::allocate(const TensorInfo& info) {
  struct Charged {
    MemoryAccount::Charge charge;
    Tensor tensor;
  };
  MemoryAccount::Charge charge = memory_.charge(info.byte_size());
  const auto charged = std::make_shared<Charged>(Charged{std::move(charge), Tensor(info)});
  return {charged, &charged->tensor};
}

void ExecutionHost::start_run() {
  calls_ = 0;
  const std::vector<Module::Variable>& declared = compiler_->model().module().variables;
  for (size_t i = variables_->slots.size(); i < declared.size(); ++i) {
    std::shared_ptr<Tensor> value;
    if (const auto& initial = declared[i].initial) {
      value = allocate(initial->info());
      std::ranges::copy(initial->bytes(), value->mutable_bytes().begin());
    }
    variables_->slots.push_back({declared[i].name, std::move(value)});
  }
}

void ExecutionHost::start_draws() {
  has_started_draws_ = true;
  if (!compiler_->model().module().has_random_operators) return;
  RandomState& state = variables_->random = {};
  if (repeats_draws_) return;
  state.run = compiler_->count_random_run();
  if (const std::optional<uint64_t>& seed = compiler_->options().seed) {
    state.seed = *seed;
    return;
  }
  // Taken anew for each run, so that forked processes do not draw alike.
  std::random_device entropy;
  state.seed = std::uniform_int_distribution<uint64_t>()(entropy);
}

void ExecutionHost::release_memory() noexcept { subgraphs_.clear(); }

void ExecutionHost::reset_variables() { *variables_ = {.random = std::move(variables_->random)}; }

void ExecutionHost::share_variables(const ExecutionHost& other) {
  if (&compiler_->model().module() != &other.compiler_->model().module()) {
    fail(ErrorCode::invalid_argument, "only executions of one Model can share their variables");
  }
  variables_ = other.variables_;
}

void ExecutionHost::throw_cancelled() {
  cancelled_.store(false, std::memory_order_relaxed);
  fail(ErrorCode::cancelled, "the run was cancelled");
}

}  // namespace ferrule
