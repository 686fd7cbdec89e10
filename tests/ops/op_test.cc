// The names and attributes of ops, which messages and graph dumps show.
#include "ops/core/op.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ops/control/subgraphs.h"
#include "ops/control/variable.h"
#include "ops/detection/nms.h"
#include "ops/detection/ssd_post_process.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/elementwise/unary.h"
#include "ops/movement/by_element.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantization/convert.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/segment.h"
#include "ops/reduction/softmax.h"
#include "ops/reduction/sums.h"
#include "ops/sequence/dft.h"
#include "ops/sequence/real_fft_2d.h"
#include "ops/sequence/recurrent_layer.h"
#include "ops/sequence/recurrent_scan.h"
#include "ops/spatial/conv.h"
#include "ops/spatial/conv3d.h"
#include "ops/spatial/pool.h"
#include "ops/spatial/pool_nd.h"
#include "ops/spatial/resize_axis.h"
#include "ops/spatial/resize_image.h"
#include "ops/spatial/sample_points.h"
#include "ops/spatial/transpose_conv.h"

namespace ferrule::ops {
namespace {

struct WithoutName {
  void infer(InferContext&) const;
};
struct WithoutAttributeList {
  int axis = 0;
  static std::string_view op_name() noexcept;
  void infer(InferContext&) const;
};
static_assert(OpType<Conv> && OpType<Transpose>);
static_assert(!OpType<WithoutName> && !OpType<WithoutAttributeList>);

/// Adds an op for each enumerator of the member that picks the function. A value that is no
/// enumerator has an empty name.
template <typename T, typename Kind>
void add_each_kind(std::vector<Op>& all, Kind T::* kind) {
  for (int value = 0; value <= UINT8_MAX; ++value) {
    T op{};
    op.*kind = static_cast<Kind>(value);
    if (!op.op_name().empty()) all.emplace_back(op);
  }
}

/// Each kind, and the op types with many attributes.
std::vector<Op> sample_ops() {
  std::vector<Op> all = {Conv{},           Conv3d{},       Nms{},          ResizeAxis{},
                         SsdPostProcess{}, StridedSlice{}, TransposeConv{}};
  add_each_kind(all, &Binary::kind);
  add_each_kind(all, &Compare::relation);
  add_each_kind(all, &ComplexPart::kind);
  add_each_kind(all, &Convert::kind);
  add_each_kind(all, &Pool::kind);
  add_each_kind(all, &PoolNd::kind);
  add_each_kind(all, &RecurrentLayer::cell);
  add_each_kind(all, &RecurrentScan::kind);
  add_each_kind(all, &Reduce::kind);
  add_each_kind(all, &ResizeImage::kind);
  add_each_kind(all, &Running::kind);
  add_each_kind(all, &SegmentReduce::kind);
  add_each_kind(all, &Unary::kind);
  return all;
}

// tests/python/project/test_op_names.py checks the names of all the op types.
TEST(OpNames, AreUniqueAndInLowerSnakeCaseLikeTheirAttributes) {
  const auto is_snake_case = ::testing::Truly([](const std::string& name) {
    // GoogleTest's own patterns have no character classes on Windows.
    return std::regex_match(name, std::regex("[a-z][a-z0-9]*(_[a-z0-9]+)*"));
  });
  std::set<std::string_view> op_names;
  for (const Op& op : sample_ops()) {
    EXPECT_THAT(std::string(op.name()), is_snake_case);
    EXPECT_TRUE(op_names.insert(op.name()).second) << op.name();
    std::set<std::string> attribute_names;
    for (const Attribute& attribute : op.attributes()) {
      EXPECT_THAT(attribute.name, is_snake_case) << op.name();
      EXPECT_TRUE(attribute_names.insert(attribute.name).second) << to_string(op);
    }
  }
}

TEST(OpNames, AreThoseOfTheFunctionThatTheKindPicks) {
  EXPECT_EQ(Op(Unary{UnaryKind::relu}).name(), "relu");
  EXPECT_EQ(Op(Binary{BinaryKind::add}).name(), "add");
  EXPECT_EQ(Op(Compare{Relation::equal}).name(), "equal");
  EXPECT_EQ(Op(Pool{PoolKind::max}).name(), "max_pool");
  EXPECT_EQ(Op(Reduce{ReduceKind::sum}).name(), "reduce_sum");
  EXPECT_EQ(Op(SegmentReduce{ReduceKind::max}).name(), "segment_max");
  EXPECT_EQ(Op(Convert{ConvertKind::dequantize}).name(), "dequantize");
  EXPECT_EQ(Op(ResizeImage{ResizeKind::nearest}).name(), "resize_nearest");
  EXPECT_EQ(Op(RecurrentLayer{CellKind::lstm}).name(), "lstm_layer");
  EXPECT_EQ(Op(RecurrentScan{ScanCellKind::gru}).name(), "gru_scan");
  EXPECT_EQ(Op().name(), "unsupported");
}

TEST(OpAttributes, HaveTypedValues) {
  const auto expect = [](const Op& op, std::string_view name, const Attribute::Value& wanted) {
    const Attributes attributes = op.attributes();
    ASSERT_NE(attributes.find(name), nullptr) << name;
    EXPECT_TRUE(*attributes.find(name) == wanted) << name << " in " << to_string(op);
  };
  expect(Concat{-1, true}, "new_axis", true);
  expect(Concat{-1, true}, "axis", int64_t{-1});
  expect(StridedSlice{.end_mask = 0x80000000}, "end_mask", int64_t{0x80000000});
  expect(Softmax{0.1F}, "beta", double{0.1F});
  expect(Scatter{.merge = Merge::mul}, "merge", std::string("mul"));
  expect(RoiAlign{.size = {7, 5}}, "size", std::vector<int64_t>{7, 5});
  expect(Bucketize{{0.5F, 2}}, "boundaries", std::vector<double>{0.5, 2});
}

TEST(OpAttributes, LeaveOutAnEmptyOptional) {
  EXPECT_EQ(Op(Dft{}).attributes().find("axis"), nullptr);
  EXPECT_EQ(to_string(Dft{.axis = 0}), "dft(axis=0, inverse=false, one_sided=false)");
  EXPECT_EQ(to_string(Reshape{}), "reshape");
  EXPECT_EQ(to_string(Reshape{std::vector<int64_t>{}}), "reshape(shape=[])");
  EXPECT_EQ(to_string(Reshape{std::vector<int64_t>{2, -1}}), "reshape(shape=[2, -1])");
}

TEST(OpAttributes, FlattenNestedStructs) {
  EXPECT_EQ(
      to_string(Conv{{.stride = {2, 3}, .rows = {1, 2}, .columns = {3, 4}}, Activation::relu6}),
      "conv(stride=[2, 3], dilation=[1, 1], padding=valid, pad_before=[1, 3], "
      "pad_after=[2, 4], rounds_up=false, pads_first=false, activation=relu6, "
      "rounding=twice, wide_sums=true, quantizes_whole_input=false)");
  EXPECT_EQ(to_string(PoolNd{PoolNdKind::norm, {{3, 2, 1, {1, 0}}, {.adaptive_count = 4}}}),
            "norm_pool_nd(size=[3, 1], stride=[2, 1], dilation=[1, 1], pad_before=[1, 0], "
            "pad_after=[0, 0], adaptive_count=[0, 4], padding=valid, rounds_up=false, "
            "pads_first=false, counts_padding=false, exponent=2, column_major=false)");
  EXPECT_EQ(to_string(ResizeAxis{2, {Interpolation::cubic, SourceMap::align_corners}}),
            "resize_axis(axis=2, interpolation=cubic, map=align_corners, nearest=ties_down, "
            "cubic_coefficient=-0.75, excludes_outside=false, antialias=false, outside_value=0)");
  EXPECT_EQ(to_string(RecurrentScan{.kind = ScanCellKind::gru, .clip = 3}),
            "gru_scan(reverses=false, gate_function=logistic, gate_alpha=0, gate_beta=0, "
            "candidate_function=tanh, candidate_alpha=0, candidate_beta=0, cell_function=tanh, "
            "cell_alpha=0, cell_beta=0, clip=3, couples_gates=false)");
  EXPECT_EQ(
      to_string(While{1, 2, {TensorInfo{DType::int32, {0, 3}}}}),
      "while(condition_graph=1, body_graph=2, stacked_0_dtype=int32, stacked_0_shape=[0, 3])");
}

TEST(OpText, IsShortAndOnOneLine) {
  EXPECT_EQ(to_string(Transpose{}), "transpose");
  EXPECT_EQ(to_string(Unary{UnaryKind::leaky_relu, 0.1F}), "leaky_relu(alpha=0.1)");
  Squeeze many_axes{std::vector<int64_t>(40)};
  std::iota(many_axes.axes.begin(), many_axes.axes.end(), 0);
  EXPECT_THAT(to_string(many_axes), ::testing::EndsWith("14, 15, ... 40 in all])"));
  EXPECT_EQ(to_string(VariableHandle{"two\nlines"}).find('\n'), std::string::npos);
}

}  // namespace
}  // namespace ferrule::ops
