#include "diff/per_operator/submodel.h"

#include <iterator>
#include <utility>

#include "diff/core/reference_host.h"

namespace ferrule::verify {
namespace {

Selection select_range(const OperatorView& view, int begin, int end,
                       std::span<const TensorId> extra, std::span<const TensorId> inner) {
  return select_operators(view.source(), begin, end, extra, view.module().graphs, inner);
}

Submodel extract(const OperatorView& view, Selection selection) {
  return extract_selection(view.module(), view.number(), view.source(), std::move(selection));
}

}  // namespace

Submodel extract_submodel(const OperatorView& view, int begin, int end,
                          std::span<const TensorId> extra, const LiveTensors& values,
                          std::span<const TensorId> inner) {
  Selection selection = select_range(view, begin, end, extra, inner);
  std::ranges::transform(selection.inputs, selection.input_shapes.begin(),
                         [&](TensorId id) { return values[id].shape(); });
  return extract(view, std::move(selection));
}

TestCase make_test_case(const OperatorView& view, std::span<const Tensor> model_inputs, int begin,
                        int end, std::span<const TensorId> inner) {
  // The last operator's results are requested explicitly, in case nothing reads them.
  Selection selection = select_range(view, begin, end, view.at(end - 1).outputs, inner);
  std::vector<TensorId> wanted = selection.inputs;
  wanted.insert(wanted.end(), selection.outputs.begin(), selection.outputs.end());
  ReferenceHost host(view.compiler());
  TestCase test{.inputs = reference_values(view.graph(), model_inputs, wanted, &host)};
  const auto first_output = test.inputs.begin() + std::ssize(selection.inputs);
  std::move(first_output, test.inputs.end(), std::back_inserter(test.expected));
  test.inputs.erase(first_output, test.inputs.end());
  std::ranges::transform(test.inputs, selection.input_shapes.begin(),
                         [](const Tensor& t) { return t.shape(); });
  test.submodel = extract(view, std::move(selection));
  return test;
}

}  // namespace ferrule::verify
