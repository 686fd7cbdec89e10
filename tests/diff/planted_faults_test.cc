// Plants faults at seeded places in the example models. The faulty backend itself records whether a
// fault changed anything, so the expected answer does not depend on `diff`.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <ostream>
#include <vector>

#include "compiler/program_impl.h"
#include "diff/faulty_backend.h"
#include "diff/reduce.h"
#include "ferrule/diff.h"
#include "ferrule/execution.h"
#include "tensor/generate.h"
#include "tensor/npy.h"

namespace ferrule::testing {
namespace {

constexpr int kCasesPerKind = 10;

enum class Models : uint8_t { float32, int8, both };

struct Kind {
  const char* name;
  FaultKind fault;
  DiffCause cause;
  Models models;
  /// The operators at which it can be planted.
  std::vector<int> places;

  friend std::ostream& operator<<(std::ostream& out, const Kind& kind) { return out << kind.name; }
};

std::vector<Kind> all_kinds() {
  const std::vector<int> all = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  const std::vector<int> convolutions = {0, 1, 2, 4, 5, 6, 8, 9, 10};
  const std::vector<int> read_only_by_the_next = {1, 2, 5, 6, 9, 10, 11, 12};
  const std::vector<int> input_needed_later = {1, 4, 8};
  const std::vector<int> last_convolution_to_read_its_input = {2, 6, 10};
  using enum FaultKind;
  constexpr DiffCause kOp = DiffCause::op;
  constexpr DiffCause kMemory = DiffCause::memory;
  return {{"shifted_padding", shifted_padding, kOp, Models::both, convolutions},
          {"wrong_tail_lane", wrong_tail_lane, kOp, Models::both, all},
          {"dropped_bias", dropped_bias, kOp, Models::both, convolutions},
          {"dropped_activation", dropped_activation, kOp, Models::float32, convolutions},
          {"dropped_term", dropped_term, kOp, Models::both, convolutions},
          {"wrong_rounding", wrong_rounding, kOp, Models::int8, convolutions},
          {"reduced_precision", reduced_precision, kOp, Models::float32, all},
          {"nan", FaultKind::nan, kOp, Models::float32, all},
          {"unwritten_row", unwritten_row, kOp, Models::both, all},
          {"bad_fusion", bad_fusion, DiffCause::fusion, Models::both, read_only_by_the_next},
          {"overlapping_slots", overlapping_slots, kMemory, Models::both, input_needed_later},
          {"unsafe_in_place", unsafe_in_place, kMemory, Models::both,
           last_convolution_to_read_its_input},
          {"stale_scratch", stale_scratch, kMemory, Models::both, all},
          {"write_past_end", write_past_end, kMemory, Models::both, all},
          {"race", race, kMemory, Models::both, all}};
}

Model load_resnet(bool int8) {
  return Model::load(std::filesystem::path(FERRULE_SOURCE_DIR) / "examples/fashion_mnist" /
                     (int8 ? "resnet_int8.tflite" : "resnet_float32.tflite"));
}

std::vector<Tensor> read_numbered(const std::filesystem::path& folder, const std::string& prefix,
                                  size_t count) {
  std::vector<Tensor> tensors(count);
  for (size_t i = 0; i < count; ++i) {
    tensors[i] = read_npy(folder / (prefix + "_" + std::to_string(i) + ".npy"));
  }
  return tensors;
}

/// Works from the saved files alone.
void expect_to_fail_again(const std::filesystem::path& file, const Plant& plant, DiffCause cause) {
  const Model submodel = Model::load(file);
  const auto inputs = read_numbered(file.parent_path(), "input", submodel.inputs().size());
  const auto expected = read_numbered(file.parent_path(), "expected", submodel.outputs().size());
  EXPECT_EQ(diff(compile_faulty(submodel, plant), {.inputs = inputs}).cause, cause);

  Execution reference(submodel.compile({.backend = "reference"}));
  for (int i = 0; i < std::ssize(inputs); ++i) reference.set_input(i, inputs[i]);
  reference.run();
  for (int i = 0; i < std::ssize(expected); ++i) {
    const Tensor output = reference.output(i);
    EXPECT_TRUE(std::ranges::equal(output.bytes(), expected[i].bytes()));
  }
}

class PlantedFault : public ::testing::TestWithParam<Kind> {
 protected:
  /// Says whether the fault changed anything.
  static bool run_case(int seed) {
    const Kind& kind = GetParam();
    Random random(seed, static_cast<uint64_t>(kind.fault));
    const bool int8 = kind.models == Models::both ? seed % 2 == 1 : kind.models == Models::int8;
    const int place = kind.places[random.bits() % kind.places.size()];
    SCOPED_TRACE(::testing::Message() << "seed " << seed << ", operator " << place);

    const Model model = load_resnet(int8);
    const Graph& graph = model.module().graphs.front();
    // A faulty operator must be found inside a fused step too.
    const bool may_fuse = kind.cause == DiffCause::op && kind.fault != FaultKind::unwritten_row;
    const Plant plant{kind.fault, graph.tensor(graph.operators[place].outputs[0]).name,
                      kind.cause == DiffCause::fusion || (may_fuse && random.bits() % 2 == 0)};
    const verify::Comparison comparison{
        .program = compile_faulty(model, plant),
        .inputs = [&](int) { return std::vector{generate(model.inputs()[0].info, {}, seed)}; }};
    const verify::Findings findings = verify::run_comparison(comparison);
    const DiffReport& report = findings.report();

    // Memory faults act outside the kernel's own results, where `effect` does not look.
    if (kind.cause != DiffCause::memory && *plant.effect == 0) {
      EXPECT_TRUE(report.ok) << report.verdict;
      return false;
    }
    EXPECT_EQ(report.cause, kind.cause) << report.verdict;
    EXPECT_EQ(report.first_bad_op, place) << report.verdict;
    if (kind.cause == DiffCause::op) {
      EXPECT_EQ(std::ranges::count(report.ops, DiffStatus::fail, &OperatorDiff::status), 1);
    }
    if (findings.fault()) check_reproducer(comparison, *findings.fault(), plant);
    return true;
  }

  static void check_reproducer(const verify::Comparison& comparison, const verify::Fault& fault,
                               const Plant& plant) {
    const auto reproducer = verify::reduce(
        comparison, fault, [&](const Model& submodel) { return compile_faulty(submodel, plant); });
    ASSERT_TRUE(reproducer);
    const int longest = fault.cause == DiffCause::op ? 1 : fault.cause == DiffCause::fusion ? 2 : 5;
    EXPECT_LE(reproducer->end - reproducer->begin, longest);

    const std::filesystem::path folder =
        ::testing::TempDir() + "ferrule_reproducer_" + std::to_string(getpid());
    expect_to_fail_again(verify::save_reproducer(*reproducer, folder).model, plant, fault.cause);
    std::filesystem::remove_all(folder);
  }
};

TEST_P(PlantedFault, IsNamedAndReproduced) {
  int effective = 0;
  for (int seed = 0; seed < kCasesPerKind; ++seed) effective += run_case(seed) ? 1 : 0;
  RecordProperty("effective_cases", effective);
  EXPECT_GE(effective, kCasesPerKind / 3);
}

INSTANTIATE_TEST_SUITE_P(Kinds, PlantedFault, ::testing::ValuesIn(all_kinds()),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace ferrule::testing
