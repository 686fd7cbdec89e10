#include "verify/piece.h"

#include <iterator>
#include <utility>

#include "runtime/program_impl.h"
#include "verify/live_tensors.h"
#include "verify/reference_host.h"

namespace ferrule::verify {

Cut cut_piece(const Program& program, int begin, int end, std::span<const TensorId> extra) {
  const ProgramImpl& impl = program.impl();
  Module module = impl.model().module();
  module.graphs[impl.graph_index()] = impl.source_graph();
  return cut_operators(module, impl.graph_index(), begin, end, extra);
}

TestCase make_test_case(const Program& program, std::span<const Tensor> model_inputs, int begin,
                        int end) {
  const Graph& graph = *program.impl().main_plan().graph;
  // The last operator's results are asked for by name, in case nothing reads them.
  TestCase test{
      cut_piece(program, begin, end, graph.operators[static_cast<size_t>(end) - 1].outputs)};
  std::vector<TensorId> wanted = test.cut.inputs;
  wanted.insert(wanted.end(), test.cut.outputs.begin(), test.cut.outputs.end());
  ReferenceHost host(*program.impl().compiler());
  test.inputs = reference_values(graph, model_inputs, wanted, &host);
  const auto first_output = test.inputs.begin() + std::ssize(test.cut.inputs);
  std::move(first_output, test.inputs.end(), std::back_inserter(test.expected));
  test.inputs.erase(first_output, test.inputs.end());
  return test;
}

}  // namespace ferrule::verify
