// Every recipe, on the processor's backends and instruction sets, against the reference.
// ops/suite/cases.h says how to run more cases, or one.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "base/thread_pool.h"
#include "compiler/program_impl.h"
#include "conformance/tolerance.h"
#include "ops/core/unsupported.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/conv.h"
#include "ops/suite/cases.h"
#include "ops/suite/erratic_scheduler.h"
#include "ops/suite/guarded_run.h"

namespace ferrule::testing {
namespace {

using namespace conformance;

constexpr int kCasesPerRecipe = 8;

/// The instruction sets on which `backend` has kernels of its own.
std::vector<std::string> isas_of(const std::string& backend) {
  static const std::vector<std::string> all = devices().isas;
  return backend == "cpu" ? all : std::vector<std::string>{""};
}

/// On the fallback, a case would pass without testing the backend at all.
void expect_own_layers(const Plan& plan) {
  for (const Step& step : plan.steps) {
    const Node& node = plan.graph->node(step.nodes.front());
    const bool is_layer = node.op.is<ops::Conv, ops::DepthwiseConv, ops::RecurrentScan>();
    if (is_layer && plan.graph->tensor(node.inputs[1]).constant != nullptr) {
      EXPECT_EQ(step.fallback_reason, "");
    }
  }
}

class CaseChecker {
 public:
  CaseChecker(Draft& draft, uint64_t seed) : draft_(draft), model_(draft.finish()), turn_(seed) {}

  void check(const std::string& backend) {
    const std::vector<std::string> isas = isas_of(backend);
    for (const std::string& isa : isas) {
      const std::vector<Tensor> alone = run(model_, {backend, 1, isa});
      if (::testing::Test::HasFailure()) return;
      SCOPED_TRACE(fmt::format("{} {}", backend, isa));
      expect_same_bits(alone, run(model_, {backend, 3, isa}));
    }
    if (draft_.graph().nodes.size() == 1) return;

    // How a graph is fused hardly depends on the instruction set or the threads, so the cases
    // cycle through those settings.
    const auto next_options = [&] {
      ++turn_;
      return CompileOptions{backend, turn_ / isas.size() % 2 == 0 ? 1 : 3,
                            isas[turn_ % isas.size()]};
    };
    CompileOptions unoptimized = next_options();
    unoptimized.optimize = false;
    run(model_, unoptimized);
    for (const Node& node : draft_.graph().nodes) {
      for (const TensorId id : node.outputs) {
        if (::testing::Test::HasFailure()) return;
        if (std::ranges::count(draft_.graph().outputs, id) > 0) continue;
        SCOPED_TRACE(fmt::format("with tensor {} as an output", index_of(id)));
        auto module = std::make_shared<Module>(model_.module());
        module->graphs[0].outputs.push_back(id);
        run(Model(module), next_options());
      }
    }
  }

 private:
  std::vector<Tensor> run(const Model& model, CompileOptions options) {
    // A pool of our own has three threads however few processors there are.
    static const std::shared_ptr<Scheduler> three_threads = make_thread_pool(3);
    if (options.threads == 3) {
      const auto seed = static_cast<unsigned>(turn_ + threaded_runs_++);
      options.scheduler =
          seed % 2 == 0 ? three_threads : std::make_shared<ErraticScheduler>(3, seed);
    }
    const Program program = model.compile(options);
    SCOPED_TRACE(describe(program));
    expect_own_layers(program.impl().main_plan());
    // One poison is NaN, the other a huge float, which survives min and max.
    const std::byte poison{options.threads == 1 ? uint8_t{0xFF} : uint8_t{0x7F}};
    std::vector<Tensor> outputs = run_guarded(program, draft_, poison);

    const PlanErrors errors = plan_errors(draft_, program.impl().main_plan());
    const Tolerance& tolerance = tolerances_.try_emplace(errors, draft_, errors).first->second;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string problem = tolerance.check(model.module().graphs[0].outputs[i], outputs[i]);
      if (!problem.empty()) ADD_FAILURE() << problem;
    }
    return outputs;
  }

  static void expect_same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
    for (size_t i = 0; i < a.size(); ++i) {
      const std::span<const std::byte> bytes = a[i].bytes();
      EXPECT_TRUE(bytes.empty() ||
                  std::memcmp(bytes.data(), b[i].bytes().data(), bytes.size()) == 0)
          << "output " << i << " differs between 1 and 3 threads";
    }
  }

  const Draft& draft_;
  Model model_;
  uint64_t turn_;
  uint64_t threaded_runs_ = 0;
  std::map<PlanErrors, Tolerance> tolerances_;
};

class Suite : public ::testing::TestWithParam<Variant> {};

void check_case(const Variant& variant, uint64_t seed) {
  SCOPED_TRACE(fmt::format("FERRULE_TEST_SEED={}", seed));
  Draft draft(variant.numbers, seed);
  variant.build(draft);
  SCOPED_TRACE(dump(draft.graph()));
  CaseChecker checker(draft, seed);
  for (const char* backend : {"cpu", "reference"}) {
    if (!::testing::Test::HasFailure()) checker.check(backend);
  }
}

TEST_P(Suite, MatchesTheReference) {
  for (const uint64_t seed : seeds(GetParam().name, kCasesPerRecipe)) {
    if (!HasFailure()) check_case(GetParam(), seed);
  }
}

TEST(SuiteCase, AFoldedShiftIsFarLargerThanTheSumsOfItsLayer) {
  const std::vector<Variant> variants = variants_of(layout_recipes());
  const auto found = std::ranges::find(variants, "channels_first_upsampling_real", &Variant::name);
  ASSERT_NE(found, variants.end());
  check_case(*found, 1288506914);
}

INSTANTIATE_TEST_SUITE_P(Operators, Suite, ::testing::ValuesIn(variants_of(all_recipes())),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ferrule::testing
