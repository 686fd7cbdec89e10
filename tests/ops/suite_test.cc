// Every recipe, on every backend and instruction set, against the reference.
//
// FERRULE_TEST_SCALE multiplies the number of cases: 0.1 suits an emulator, and 20 a long search.
// FERRULE_TEST_SEED runs just the case that a failure names.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>

#include "base/thread_pool.h"
#include "ops/conv.h"
#include "ops/erratic_scheduler.h"
#include "ops/guarded_run.h"
#include "ops/recipes.h"
#include "ops/tolerance.h"
#include "ops/unsupported.h"
#include "runtime/program_impl.h"

namespace ferrule::testing {
namespace {

constexpr int kCasesPerRecipe = 8;

std::vector<Recipe> all_recipes() {
  std::vector<Recipe> all;
  for (const auto& recipes : {arithmetic_recipes(), movement_recipes(), fusion_recipes(),
                              sequence_recipes(), layout_recipes()}) {
    all.insert(all.end(), recipes.begin(), recipes.end());
  }
  return all;
}

std::vector<uint64_t> seeds(const std::string& name) {
  if (const char* seed = std::getenv("FERRULE_TEST_SEED")) return {std::stoull(seed)};
  const char* scale = std::getenv("FERRULE_TEST_SCALE");
  // Each test has seeds of its own, so that together they try more shapes.
  uint32_t first = 0;
  for (const char letter : name) first = first * 131 + static_cast<uint8_t>(letter);
  std::vector<uint64_t> result;
  do {
    result.push_back(first + result.size());
  } while (static_cast<double>(result.size()) < kCasesPerRecipe * (scale ? std::stod(scale) : 1));
  return result;
}

std::string describe(const Graph& graph) {
  const auto list = [&](const std::vector<TensorId>& ids) {
    std::string text;
    for (const TensorId id : ids) {
      if (id == TensorId::none) continue;
      const TensorInfo& info = graph.info(id);
      text += fmt::format(" {}{}:{}", graph.tensor(id).constant ? "const " : "", index_of(id),
                          to_string(info));
      if (!info.is_quantized()) continue;
      text += fmt::format("({:.4}, {})", info.quantization.scale(), info.quantization.zero_point());
    }
    return text;
  };
  std::string text;
  for (const SourceOperator& op : graph.operators) {
    text += fmt::format("\n  {}:{} ->{}", op.type, list(op.inputs), list(op.outputs));
  }
  return text;
}

std::string describe(const Program& program) {
  const CompileOptions& options = program.impl().options();
  std::string text = fmt::format("{} {}, {} threads, optimize {}, steps:", options.backend,
                                 program.isa(), program.threads(), options.optimize);
  for (const Step& step : program.impl().main_plan().steps) text += fmt::format(" [{}]", step.name);
  return text;
}

/// The instruction sets on which `backend` has kernels of its own.
std::vector<std::string> isas_of(const std::string& backend) {
  static const std::vector<std::string> all = devices().isas;
  return backend == "cpu" ? all : std::vector<std::string>{""};
}

/// On the fallback, a case would pass without testing the backend at all.
void expect_own_convolutions(const Plan& plan) {
  for (const Step& step : plan.steps) {
    const Node& node = plan.graph->node(step.nodes.front());
    const bool convolves = node.op.is<ops::Conv>() || node.op.is<ops::DepthwiseConv>();
    if (convolves && plan.graph->tensor(node.inputs[1]).constant != nullptr) {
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

    // How a graph is fused hardly depends on the instruction set or the threads, so they take
    // turns.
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
    expect_own_convolutions(program.impl().main_plan());
    // One poison is NaN, the other a huge float, which survives min and max.
    const std::byte poison{options.threads == 1 ? uint8_t{0xFF} : uint8_t{0x7F}};
    std::vector<Tensor> outputs = run_guarded(program, draft_, poison);

    const TileErrors tiles = tile_errors(draft_, program.impl().main_plan());
    const Tolerance& tolerance = tolerances_.try_emplace(tiles, draft_, tiles).first->second;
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
  std::map<TileErrors, Tolerance> tolerances_;
};

struct Variant {
  std::string name;
  Numbers numbers;
  std::function<void(Draft&)> build;

  friend void PrintTo(const Variant& variant, std::ostream* stream) { *stream << variant.name; }
};

std::vector<Variant> all_variants() {
  constexpr std::array kNames = {"real", "whole", "non_finite", "int8", "uint8"};
  std::vector<Variant> variants;
  for (const Recipe& recipe : all_recipes()) {
    for (const Numbers numbers : recipe.numbers) {
      variants.push_back(
          {recipe.name + "_" + kNames[static_cast<size_t>(numbers)], numbers, recipe.build});
    }
  }
  return variants;
}

class Suite : public ::testing::TestWithParam<Variant> {};

TEST_P(Suite, MatchesTheReference) {
  for (const uint64_t seed : seeds(GetParam().name)) {
    SCOPED_TRACE(fmt::format("FERRULE_TEST_SEED={}", seed));
    Draft draft(GetParam().numbers, seed);
    GetParam().build(draft);
    SCOPED_TRACE(describe(draft.graph()));
    CaseChecker checker(draft, seed);
    for (const std::string& backend : devices().backends) {
      checker.check(backend);
      if (HasFailure()) return;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, Suite, ::testing::ValuesIn(all_variants()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ferrule::testing
