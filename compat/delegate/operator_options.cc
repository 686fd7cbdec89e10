#include "delegate/operator_options.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "litert/structs.h"

namespace ferrule::compat {
namespace {

/// Reads the members of a C struct one after another, each at its natural alignment.
class Members {
 public:
  explicit Members(const void* start) : start_(static_cast<const std::byte*>(start)) {}

  template <typename T>
  T next() {
    T value;
    const size_t at = round_up(end_, alignof(T));
    std::memcpy(static_cast<void*>(&value), start_ + at, sizeof(T));
    end_ = at + sizeof(T);
    return value;
  }

  int32_t integer() { return next<int32_t>(); }
  uint32_t mask() { return next<uint32_t>(); }
  float real() { return next<float>(); }
  bool flag() { return next<bool>(); }
  int8_t choice() { return static_cast<int8_t>(integer()); }
  /// For an enumeration that starts with "unknown", which the file's lacks.
  int8_t known_choice() { return static_cast<int8_t>(integer() - 1); }
  fb::Padding padding() { return static_cast<fb::Padding>(known_choice()); }
  fb::Activation activation() { return static_cast<fb::Activation>(choice()); }
  int8_t type() { return litert::file_type(next<litert::Type>()); }

  /// Room for eight values, and then their count.
  std::vector<int32_t> axes() {
    const auto values = next<std::array<int32_t, 8>>();
    return {values.begin(), values.begin() + std::clamp(integer(), 0, 8)};
  }

 private:
  const std::byte* start_;
  size_t end_ = 0;
};

/// For options whose members come in the same order in both forms. A braced list is evaluated from
/// left to right.
template <typename Options, auto... kReaders>
fb::OptionsUnion in_order(Members members) {
  return as_options(Options{{}, (members.*kReaders)()...});
}

fb::OptionsUnion conv_3d(Members members) {
  fb::Conv3dT options{.padding = members.padding()};
  for (int32_t* member : {&options.stride_x, &options.stride_y, &options.stride_z,
                          &options.dilation_x, &options.dilation_y, &options.dilation_z})
    *member = members.integer();
  options.activation = members.activation();
  return as_options(options);
}

fb::OptionsUnion resize_bilinear(Members members) {
  return as_options(
      fb::ResizeBilinearT{.align_corners = members.flag(), .half_pixel = members.flag()});
}

fb::OptionsUnion bucketize(Members members) {
  const int32_t count = members.integer();
  const auto* boundaries = members.next<const float*>();
  return as_options(fb::BucketizeT{.boundaries = {boundaries, boundaries + count}});
}

constexpr auto kAct = &Members::activation;
constexpr auto kAxes = &Members::axes;
constexpr auto kChoice = &Members::choice;
constexpr auto kFlag = &Members::flag;
constexpr auto kInt = &Members::integer;
constexpr auto kMask = &Members::mask;
constexpr auto kPad = &Members::padding;
constexpr auto kReal = &Members::real;
constexpr auto kType = &Members::type;

constexpr auto kPool = in_order<fb::PoolT, kPad, kInt, kInt, kInt, kInt, kAct>;
constexpr auto kReduce = in_order<fb::ReduceT, kFlag>;

constexpr std::pair<std::string_view, fb::OptionsUnion (*)(Members)> kOptionReaders[] = {
    {"ADD", in_order<fb::AddT, kAct, kFlag>},
    {"ARG_MAX", in_order<fb::ArgMaxT, kType>},
    {"ARG_MIN", in_order<fb::ArgMinT, kType>},
    {"AVERAGE_POOL_2D", kPool},
    {"BATCH_MATMUL", in_order<fb::BatchMatMulT, kFlag, kFlag, kFlag>},
    {"BIDIRECTIONAL_SEQUENCE_LSTM",
     in_order<fb::TwoWayLstmT, kAct, kReal, kReal, kFlag, kFlag, kFlag>},
    {"BIDIRECTIONAL_SEQUENCE_RNN", in_order<fb::TwoWayRnnT, kFlag, kAct, kFlag, kFlag>},
    {"BUCKETIZE", bucketize},
    {"CONCATENATION", in_order<fb::ConcatT, kInt, kAct>},
    {"CONV_2D", in_order<fb::ConvT, kPad, kInt, kInt, kAct, kInt, kInt, kType>},
    {"CONV_3D", conv_3d},
    {"CONV_3D_TRANSPOSE", conv_3d},
    {"CUMSUM", in_order<fb::CumsumT, kFlag, kFlag>},
    {"DEPTHWISE_CONV_2D", in_order<fb::DepthwiseConvT, kPad, kInt, kInt, kInt, kAct, kInt, kInt>},
    {"DEPTH_TO_SPACE", in_order<fb::DepthToSpaceT, kInt>},
    {"DIV", in_order<fb::DivT, kAct>},
    {"EMBEDDING_LOOKUP_SPARSE", in_order<fb::SparseEmbeddingT, kChoice>},
    {"FAKE_QUANT", in_order<fb::FakeQuantT, kReal, kReal, kInt, kFlag>},
    {"FULLY_CONNECTED", in_order<fb::FullyConnectedT, kAct, kChoice, kFlag, kFlag, kType>},
    {"GATHER", in_order<fb::GatherT, kInt, kInt>},
    {"GELU", in_order<fb::GeluT, kFlag>},
    {"L2_NORMALIZATION", in_order<fb::L2NormT, kAct>},
    {"L2_POOL_2D", kPool},
    {"LEAKY_RELU", in_order<fb::LeakyReluT, kReal>},
    {"LOCAL_RESPONSE_NORMALIZATION", in_order<fb::ResponseNormT, kInt, kReal, kReal, kReal>},
    {"LSTM", in_order<fb::LstmT, kAct, kReal, kReal, kChoice, kFlag>},
    {"MAX_POOL_2D", kPool},
    {"MEAN", kReduce},
    {"MIRROR_PAD", in_order<fb::MirrorPadT, &Members::known_choice>},
    {"MUL", in_order<fb::MulT, kAct>},
    {"ONE_HOT", in_order<fb::OneHotT, kInt>},
    {"PACK", in_order<fb::StackT, kInt, kInt>},
    {"REDUCE_ALL", kReduce},
    {"REDUCE_ANY", kReduce},
    {"REDUCE_MAX", kReduce},
    {"REDUCE_MIN", kReduce},
    {"REDUCE_PROD", kReduce},
    {"RESHAPE", in_order<fb::ReshapeT, kAxes>},
    {"RESIZE_BILINEAR", resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", in_order<fb::ResizeNearestT, kFlag, kFlag>},
    {"REVERSE_SEQUENCE", in_order<fb::ReverseSequenceT, kInt, kInt>},
    {"RNN", in_order<fb::RnnT, kAct, kFlag>},
    {"SHAPE", in_order<fb::ShapeOfT, kType>},
    {"SOFTMAX", in_order<fb::SoftmaxT, kReal>},
    {"SPACE_TO_DEPTH", in_order<fb::SpaceToDepthT, kInt>},
    {"SPARSE_TO_DENSE", in_order<fb::SparseToDenseT, kFlag>},
    {"SPLIT", in_order<fb::SplitT, kInt>},
    {"SPLIT_V", in_order<fb::SplitSizesT, kInt>},
    {"SQUEEZE", in_order<fb::SqueezeT, kAxes>},
    {"STRIDED_SLICE", in_order<fb::StridedSliceT, kMask, kMask, kMask, kMask, kMask, kFlag>},
    {"SUB", in_order<fb::SubT, kAct, kFlag>},
    {"SUM", kReduce},
    {"SVDF", in_order<fb::SvdfT, kInt, kAct, kFlag>},
    {"TRANSPOSE_CONV", in_order<fb::TransposeConvT, kPad, kInt, kInt, kAct, kType>},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM",
     in_order<fb::SequenceLstmT, kAct, kReal, kReal, kFlag, kFlag, kFlag>},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", in_order<fb::SequenceRnnT, kFlag, kAct, kFlag>},
    {"UNIQUE", in_order<fb::UniqueT, kType>},
    {"UNPACK", in_order<fb::UnstackT, kInt, kInt>},
};

}  // namespace

fb::OptionsUnion operator_options(std::string_view name, const void* parsed) {
  for (const auto& [listed, read] : kOptionReaders) {
    if (listed == name && parsed != nullptr) return read(Members(parsed));
  }
  return {};
}

}  // namespace ferrule::compat
