// The operator suite on the vulkan backend. Compiling a pipeline takes a software driver far longer
// than running it, so the seed picks one kind of device and one precision: any four consecutive
// seeds try them all. ops/suite/cases.h says how to run more cases, or one.
#include <fmt/core.h>

#include <algorithm>

#include "backends/vulkan/gpu_recipes.h"
#include "backends/vulkan/test_gpu.h"
#include "compiler/program_impl.h"
#include "conformance/tolerance.h"
#include "graph/run_node.h"
#include "ops/core/numeric_types.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/linear/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/softmax.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/transpose_conv.h"
#include "ops/suite/cases.h"
#include "ops/suite/guarded_run.h"

namespace ferrule::testing {
namespace {

using namespace conformance;

constexpr int kCasesPerRecipe = 1;

/// Whether the node must run on the GPU. A case that fell back would pass without testing the
/// backend at all.
bool belongs_on_the_gpu(const Graph& graph, const Node& node) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  const TensorInfo& output = graph.info(node.outputs[0]);
  const bool floats = output.dtype == DType::float32;
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (node.op.is<Compare, Gather, GatherNd>() && output.byte_size() > 0 && input.byte_size() > 0 &&
      graph.info(node.inputs[1]).byte_size() > 0) {
    return input.dtype == DType::float32 || input.dtype == DType::int64 || is_8_bit(input.dtype);
  }
  if (graph.info(node.inputs[0]).dtype != output.dtype || output.shape.element_count() == 0 ||
      !(floats || (is_8_bit(output.dtype) && output.is_quantized()))) {
    return false;
  }
  if (const auto* binary = node.op.as<Binary>()) {
    return binary->kind == BinaryKind::add || binary->kind == BinaryKind::mul;
  }
  if (node.op.is<Conv, DepthwiseConv, TransposeConv, FullyConnected, BatchMatMul>() &&
      graph.info(node.inputs[1]).dtype != output.dtype) {
    return false;
  }
  if (floats && node.op.is<BatchMatMul, ResizeImage, Concat>()) return true;
  return node.op.is<Conv, DepthwiseConv, TransposeConv, FullyConnected, Pool, Softmax, Transpose,
                    Pad, StridedSlice>() &&
         std::ranges::none_of(std::span(node.inputs).subspan(1),
                              [&](TensorId id) { return is_computed(graph, id); });
}

void expect_no_needless_fallback(const Draft& draft, const Plan& plan, bool allows_any) {
  for (const Fallback& fallback : plan.fallbacks) {
    const Node& node = draft.graph().nodes[fallback.op];
    EXPECT_TRUE(allows_any && !belongs_on_the_gpu(draft.graph(), node))
        << "operator " << fallback.op << ": " << fallback.reason;
  }
}

void check_case(const Variant& variant, uint64_t seed) {
  Draft draft(variant.numbers, seed);
  variant.build(draft);
  SCOPED_TRACE(dump(draft.graph()));
  const Model model(draft.finish());

  const GpuKind gpu_kind = seed % 2 == 0 ? GpuKind::phone : GpuKind::card;
  // In a quantized graph, float16 intermediates would round to other quantized values.
  const bool halves = seed / 2 % 2 != 0 && !draft.quantized() &&
                      !Tolerance(draft, {}, Precision::fp16).may_overflow();
  const Precision precision = halves ? Precision::fp16 : Precision::fp32;
  const Program program = compile_on(shared_gpu(gpu_kind, /*plain=*/seed / 4 % 4 == 1), model,
                                     {.optimize = seed / 4 % 4 != 3, .precision = precision});
  const Tolerance tolerance(draft, plan_errors(draft, program.impl().main_plan()), precision);
  SCOPED_TRACE(fmt::format("{}, as a {}, {}", describe(program),
                           gpu_kind == GpuKind::phone ? "phone" : "card",
                           halves ? "fp16" : "fp32"));
  const bool is_for_shaders =
      std::ranges::count(variants_of(gpu_recipes()), variant.name, &Variant::name) > 0;
  expect_no_needless_fallback(draft, program.impl().main_plan(), !is_for_shaders);
  const std::vector<Tensor> outputs = run_guarded(program, draft, std::byte{0xFF});
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(tolerance.check(draft.graph().outputs[i], outputs[i]), "");
  }
}

class Suite : public GpuTest, public ::testing::WithParamInterface<Variant> {};

TEST_P(Suite, MatchesTheReference) {
  for (const uint64_t seed : seeds(GetParam().name, kCasesPerRecipe)) {
    SCOPED_TRACE(fmt::format("FERRULE_TEST_SEED={}", seed));
    check_case(GetParam(), seed);
    if (HasFailure()) return;
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, Suite, ::testing::ValuesIn(variants_of(all_recipes())),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Shaders, Suite, ::testing::ValuesIn(variants_of(gpu_recipes())),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ferrule::testing
