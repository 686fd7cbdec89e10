#include "diff/reduce.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "diff/runner/qdq_groups.h"

namespace ferrule::verify {
namespace {

void add_numbered(OutputFolder& folder, std::string_view prefix,
                  const std::vector<Tensor>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i)
    folder.add(fmt::format("{}_{}.npy", prefix, i), tensors[i]);
}

}  // namespace

std::optional<Reproducer> reduce(const Comparison& comparison, const Fault& fault,
                                 const CompileSubmodel& compile) {
  const int count = comparison.program.operator_count();
  if (fault.cause == DiffCause::input || count == 0) return std::nullopt;
  const Trial trial = make_trial(comparison, fault.trial);
  const OperatorView view(trial.comparison.program);
  const std::vector<TensorId> inner =
      comparison.runner ? QdqGroups(view).inner() : std::vector<TensorId>();

  // Once a range fails, only ranges inside it are tried, so the last to fail is the smallest.
  std::optional<Reproducer> smallest;
  const auto fails = [&](int begin, int end) {
    TestCase test = make_test_case(view, trial.inputs, begin, end, inner);
    if (test.expected.empty()) return false;
    // A twin is a separate file, so it cannot be rerun on a submodel of the original. The submodel
    // then only shows what the blamed operators should give.
    if (!comparison.twin) {
      const Findings findings =
          run_comparison({.program = compile(Model::load(test.submodel.bytes)),
                          .runner = comparison.runner,
                          .inputs = [&](int) { return test.inputs; },
                          .tolerance = comparison.tolerance});
      if (!findings.fault() || findings.fault()->cause == DiffCause::input) return false;
    }
    smallest = {begin, end, std::move(test)};
    return true;
  };

  if (fault.group_end && fails(*fault.group_end, *fault.group_end + 1)) {
    smallest->begin = fault.ops.front();
    return smallest;
  }
  const bool blames_operators = !fault.ops.empty();
  const int first = blames_operators ? fault.ops.front() : 0;
  const int last = blames_operators ? fault.ops.back() : count - 1;
  int begin = first;
  int end = last + 1;
  // A fault of the memory plan shows only with the operators that share the memory.
  for (int reach = 1; !fails(begin, end); reach *= 2) {
    if (begin == 0 && end == count) return std::nullopt;
    begin = std::max(0, first - reach);
    end = std::min(count, last + 1 + reach);
  }
  if (comparison.twin) return smallest;
  end = bisect(blames_operators ? last + 1 : 1, end, [&](int at) { return fails(begin, at); });
  bisect(begin + 1, blames_operators ? first + 1 : end, [&](int at) { return !fails(at, end); });
  return smallest;
}

SavedReproducer save_reproducer(const Reproducer& reproducer, const std::filesystem::path& path) {
  OutputFolder folder(path, R"((input|expected)_\d+\.npy)");
  const TestCase& test = reproducer.test;
  const std::filesystem::path model =
      std::filesystem::path("model").replace_extension(test.submodel.extension);
  folder.add(model.string(), {test.submodel.bytes});
  add_numbered(folder, "input", test.inputs);
  add_numbered(folder, "expected", test.expected);
  return {path / model, folder.commit()};
}

}  // namespace ferrule::verify
