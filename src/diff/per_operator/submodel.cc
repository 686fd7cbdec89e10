#include "diff/per_operator/submodel.h"

#include <iterator>
#include <utility>

#include "diff/core/reference_host.h"

namespace ferrule::verify {
namespace {

Selection select_range(const Subject& subject, int begin, int end,
                       std::span<const TensorId> extra) {
  return select_operators(subject.source(), begin, end, extra, subject.module().graphs);
}

Submodel extract(const Subject& subject, Selection selection) {
  return extract_selection(subject.module(), subject.number(), subject.source(),
                           std::move(selection));
}

}  // namespace

Submodel cut_piece(const Subject& subject, int begin, int end, std::span<const TensorId> extra,
                   const LiveTensors& values) {
  Selection selection = select_range(subject, begin, end, extra);
  std::ranges::transform(selection.inputs, selection.input_shapes.begin(),
                         [&](TensorId id) { return values[id].shape(); });
  return extract(subject, std::move(selection));
}

TestCase make_test_case(const Subject& subject, std::span<const Tensor> model_inputs, int begin,
                        int end) {
  // The last operator's results are asked for by name, in case nothing reads them.
  Selection selection = select_range(subject, begin, end, subject.at(end - 1).outputs);
  std::vector<TensorId> wanted = selection.inputs;
  wanted.insert(wanted.end(), selection.outputs.begin(), selection.outputs.end());
  ReferenceHost host(subject.compiler());
  TestCase test{.inputs = reference_values(subject.graph(), model_inputs, wanted, &host)};
  const auto first_output = test.inputs.begin() + std::ssize(selection.inputs);
  std::move(first_output, test.inputs.end(), std::back_inserter(test.expected));
  test.inputs.erase(first_output, test.inputs.end());
  std::ranges::transform(test.inputs, selection.input_shapes.begin(), &Tensor::shape);
  test.cut = extract(subject, std::move(selection));
  return test;
}

}  // namespace ferrule::verify
