#include "diff/core/reference_host.h"

#include <bit>
#include <utility>

namespace ferrule::verify {
namespace {

constexpr size_t kLastRememberedCall = 32;

std::shared_ptr<Compiler> reference_compiler(const Compiler& candidate) {
  const CompileOptions options{.backend = "reference",
                               .threads = 1,
                               .max_memory = candidate.options().max_memory,
                               .max_iterations = candidate.options().max_iterations};
  return std::make_shared<Compiler>(candidate.model(), options, nullptr);
}

}  // namespace

ReferenceHost::ReferenceHost(const Compiler& candidate, Variables variables)
    : session_(reference_compiler(candidate)) {
  session_.variables() = std::move(variables);
  session_.start_run();
}

void ReferenceHost::call(size_t graph, std::span<const Value> inputs, std::vector<Value>& outputs) {
  if (const size_t count = ++counts_[graph];
      std::has_single_bit(count) && count <= kLastRememberedCall) {
    Call& call = calls_.emplace_back(Call{graph, {}, variables()});
    for (const Value& input : inputs) {
      call.inputs.push_back(Tensor::from_bytes(input->info(), input->bytes()));
    }
  }
  session_.call(graph, inputs, outputs);
}

std::vector<ReferenceHost::Call> ReferenceHost::take_calls() {
  counts_.clear();
  return std::exchange(calls_, {});
}

}  // namespace ferrule::verify
