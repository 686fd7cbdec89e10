#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/file.h"
#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"
#include "formats/extract.h"
#include "formats/tflite/builtin_names.h"
#include "formats/tflite/import.h"
#include "support/errors.h"

namespace ferrule::testing {
namespace {

using enum ErrorCode;

class ModelFile : public ::testing::Test {
 protected:
  Submodel extract(int begin, int end, std::span<const TensorId> extra = {}) const {
    return extract_operators(model.module(), 0, begin, end, extra);
  }

  const Model model = Model::load(FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite");
  const Graph& graph = model.module().graphs[0];
  const int count = static_cast<int>(graph.operators.size());
};

/// Only the zeros that pad a file may be missing without notice.
void expect_refused_at(std::span<const std::byte> file, size_t size) {
  if (std::ranges::all_of(file.subspan(size),
                          [](std::byte byte) { return byte == std::byte{0}; })) {
    return;
  }
  EXPECT_THAT([&] { Model::load(file.first(size)); },
              fails_with(invalid_model, size == 0 ? "empty" : "truncated"))
      << size << " of " << file.size() << " bytes";
}

TEST_F(ModelFile, EveryTruncationOfASmallModelIsRefused) {
  const Submodel small = extract(0, 2);
  ASSERT_EQ(Model::load(small.bytes).operators().size(), 2U);
  for (size_t size = 0; size < small.bytes.size() && !HasFailure(); ++size) {
    expect_refused_at(small.bytes, size);
  }
}

TEST_F(ModelFile, TruncationsOfAConvertedModelAreRefused) {
  // The model ends where the archive with its labels starts.
  std::span<const std::byte> file = model.module().file->bytes();
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  file = file.first(text.rfind("PK\3\4"));
  for (size_t size = 0; size < file.size() && !HasFailure();) {
    expect_refused_at(file, size);
    size += file.size() - size > 1000 ? 211 : 1;
  }
}

TEST_F(ModelFile, WeightsAreReadInPlace) {
  const std::span<const std::byte> file = model.module().file->bytes();
  size_t weight_bytes = 0;
  for (const TensorDef& tensor : graph.tensors) {
    if (tensor.constant == nullptr) continue;
    const auto offset = static_cast<size_t>(tensor.constant->bytes().data() - file.data());
    EXPECT_LT(offset, file.size()) << tensor.name;
    weight_bytes += tensor.info.byte_size();
  }
  EXPECT_GT(weight_bytes, file.size() / 2);
}

TEST_F(ModelFile, ASubmodelComputesWhatItsOperatorsDid) {
  Execution whole(model.compile({.threads = 1}), {.keep_all = true});
  Tensor input(model.inputs()[0].info);
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed)
  visit_dtype(input.dtype(), [&]<typename T>(T) {
    for (T& value : input.mutable_values<T>()) value = static_cast<T>(engine() % 100);
  });
  whole.set_input(0, input);
  whole.run();
  const auto original = [&](TensorId id) { return whole.fetch(graph.tensor(id).name); };

  for (int begin = 0; begin < count; ++begin) {
    for (const int end : {begin + 1, std::min(begin + 4, count)}) {
      const Submodel submodel = extract(begin, end);
      const Model loaded = Model::load(submodel.bytes);
      ASSERT_EQ(std::ssize(loaded.operators()), end - begin);
      Execution execution(loaded.compile({.threads = 1}));
      for (int i = 0; i < std::ssize(submodel.inputs); ++i) {
        execution.set_input(i, original(submodel.inputs[i]));
      }
      execution.run();
      for (const TensorId id : submodel.outputs) {
        EXPECT_TRUE(std::ranges::equal(execution.output(graph.tensor(id).name).bytes(),
                                       original(id).bytes()))
            << "operators " << begin << " to " << end;
      }
    }
  }
}

TEST_F(ModelFile, ASubmodelHoldsOnlyWhatItNeeds) {
  EXPECT_LT(extract(0, 1).bytes.size(), model.module().file->bytes().size() / 20);
  EXPECT_EQ(extract(0, count).inputs, graph.inputs);
  EXPECT_EQ(extract(0, count).outputs, graph.outputs);
  const std::vector<TensorId>& inner = graph.operators[1].outputs;
  EXPECT_THAT(extract(0, count, inner).outputs, ::testing::ElementsAre(inner[0], graph.outputs[0]));
}

TEST_F(ModelFile, ImpossibleExtractionsAreRefused) {
  EXPECT_THAT([&] { extract(2, 2); }, fails_with(invalid_argument, "[2, 2)"));
  EXPECT_THAT([&] { extract(0, count + 1); }, fails_with(invalid_argument, "cannot extract"));
  EXPECT_THAT([&] { extract(0, 1, graph.outputs); }, fails_with(invalid_argument, "not a result"));
  GraphBuilder built;
  built.output(built.relu(built.input("x", DType::float32, {1})));
  EXPECT_THAT([&] { extract_operators(built.build().module(), 0, 0, 1); },
              fails_with(unsupported, "came from a file"));
}

TEST(Importer, EachOperatorThatItListsIsABuiltinOrAKnownCustomOne) {
  std::vector<std::string_view> builtins;
  while (!tflite::builtin_name(static_cast<int32_t>(builtins.size())).empty()) {
    builtins.push_back(tflite::builtin_name(static_cast<int32_t>(builtins.size())));
  }
  std::vector<std::string_view> known = {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D",
                                         "MaxUnpooling2D", "TFLite_Detection_PostProcess"};
  known.insert(known.end(), builtins.begin(), builtins.end());
  EXPECT_THAT(tflite::importable_operators(), ::testing::IsSubsetOf(known));
}

}  // namespace
}  // namespace ferrule::testing
