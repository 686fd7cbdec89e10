#include "runtime/carried_inputs.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/fail.h"

namespace ferrule {
namespace {

TensorId carried_port(const std::vector<TensorSpec>& specs, const std::vector<TensorId>& ids,
                      std::string_view name, std::string_view side) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end())
    fail(ErrorCode::invalid_argument, "the model has no {} called {} to carry", side, quote(name));
  return ids[static_cast<size_t>(found - specs.begin())];
}

}  // namespace

CarriedInputs::CarriedInputs(const ProgramImpl& program, std::span<const Carry> carry) {
  const Graph& graph = program.source_graph();
  std::set<TensorId> seen;
  for (const auto& [from, to] : carry) {
    const TensorId output = carried_port(program.outputs(), graph.outputs, from, "output");
    const TensorId input = carried_port(program.inputs(), graph.inputs, to, "input");
    const auto expect = [&](bool holds, std::string_view reason) {
      if (!holds)
        fail(ErrorCode::invalid_argument, "cannot carry {} to {}: {}", quote(from), quote(to),
             reason);
    };
    expect(program.producer(output) >= 0, "no operator computes it");
    expect(seen.insert(output).second && seen.insert(input).second, "one of them is carried twice");
    expect(graph.info(output).dtype == graph.info(input).dtype &&
               graph.info(output).quantization == graph.info(input).quantization,
           "their types or scales differ");
    pairs.push_back({output, input});
    spent.push_back(input);
    end = std::max(end, program.producer(output) + 1);
    last_use = std::max({last_use, end, program.last_reader(input) + 1});
  }
  std::ranges::sort(spent);
}

}  // namespace ferrule
