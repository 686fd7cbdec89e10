#include "saved_variables.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "formats/state_use.h"
#include "runtime/execution_impl.h"
#include "tensor/npy.h"

namespace ferrule::cli {
namespace {

/// The positions of the variables whose values cross a stop at `op`.
std::vector<size_t> variables_live_at(const ProgramImpl& program, int op) {
  const Module& module = program.model().module();
  StateUse before;
  StateUse after;
  for (int i = 0; const StateUse& use : find_state_uses(program.source_graph(), module.graphs)) {
    (i++ < op ? before : after).add(use);
  }
  std::vector<size_t> slots;
  for (int32_t slot = 0; slot < std::ssize(module.variables); ++slot) {
    const bool is_read = after.reads.contains(slot) || after.reads.contains(StateUse::kAny);
    if (is_read && before.changes({slot})) slots.push_back(static_cast<size_t>(slot));
  }
  return slots;
}

std::string name_of(size_t slot) { return fmt::format("variable_{}.npy", slot); }

}  // namespace

void save_variables(Execution& execution, int stop, OutputFolder& folder) {
  ExecutionHost& host = execution.impl().host();
  for (const size_t slot : variables_live_at(execution.impl().program(), stop)) {
    const auto& value = host.variables().slots[slot].value;
    if (value) folder.add(name_of(slot), *value);
  }
}

void load_variables(Execution& execution, int start, const std::filesystem::path& folder) {
  ExecutionHost& host = execution.impl().host();
  host.start_run();
  for (const size_t slot : variables_live_at(execution.impl().program(), start)) {
    std::shared_ptr<Tensor>& value = host.variables().slots[slot].value;
    // A variable without an initial value may never have been assigned, and so have no file. The
    // operator that reads it reports that.
    std::error_code ignored;
    if (!value && !std::filesystem::exists(folder / name_of(slot), ignored)) continue;
    const Tensor saved = read_npy(folder / name_of(slot));
    value = host.allocate(saved.info());
    std::ranges::copy(saved.bytes(), value->mutable_bytes().begin());
  }
}

}  // namespace ferrule::cli
