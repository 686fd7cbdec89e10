#include "ferrule/processing.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "base/file.h"
#include "data/codecs/sound.h"
#include "data/metadata.h"
#include "ferrule/graph_builder.h"
#include "graph/graph.h"
#include "support/refusal.h"
#include "tensor/generate.h"

namespace ferrule::processing {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const std::filesystem::path kExample = FERRULE_SOURCE_DIR "/examples/fashion_mnist";

template <typename T>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

TEST(Classify, GoesFromAPhotoToALabel) {
  for (const char* name : {"resnet_int8.tflite", "resnet_float32.tflite"}) {
    const Program program = Model::load(kExample / name).compile();
    EXPECT_EQ(classify(program, read_image(kExample / "images/bag.png"))[0].label, "Bag");
    EXPECT_EQ(output_labels(program), read_labels(kExample / "labels.txt"));
    EXPECT_EQ(input_normalization(program)->stddev, std::vector{255.0});
    EXPECT_REFUSED(output_labels(program, 1), "no output 1");
  }
}

TEST(Metadata, IsAbsentFromAGraphBuiltInCode) {
  GraphBuilder graph;
  graph.output(graph.input("image", DType::float32, {1, 2, 2, 3}));
  const Program program = graph.build().compile();
  EXPECT_TRUE(output_labels(program).empty());
  EXPECT_REFUSED(prepare_image(Image(2, 2, 3), program), "pixel range");
}

TEST(Metadata, SurvivesDamage) {
  const Model model = Model::load(kExample / "resnet_int8.tflite");
  const std::span<const std::byte> file = model.module().file->bytes();
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const size_t buffer = text.find("M001") - 4;
  const size_t archive = text.rfind("PK\3\4");
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::vector damaged(file.begin(), file.end());
    const size_t at = trial % 2 == 0 ? buffer + random.bits() % 300
                                     : archive + random.bits() % (file.size() - archive);
    damaged[at] = static_cast<std::byte>(random.bits());
    const Model loaded = Model::load(damaged);
    const Metadata metadata(loaded, 0);
    const auto read = [&] {
      metadata.image(loaded.inputs()[0]);
      metadata.labels(loaded.outputs()[0]);
    };
    refused += refuses(read, "metadata is damaged") ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
}

TEST(Wav, SurvivesDamage) {
  using namespace std::string_view_literals;
  const auto file = std::as_bytes(
      std::span("RIFF\x28\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1F\0\0\x80\x3E\0\0\2\0\x10\0"
                "data\4\0\0\0\0\x40\0\x80"sv));
  EXPECT_EQ(values_of<float>(decode_audio(file).samples), (std::vector{0.5F, -1.0F}));
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(decode_audio(file.first(size)), Error) << size << " bytes";
  }
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector damaged(file.begin(), file.end());
    damaged[random.bits() % file.size()] = static_cast<std::byte>(random.bits());
    refused += refuses([&] { decode_audio(damaged); }, "") ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
}

TEST(Audio, IsResampledAndCutIntoWindows) {
  GraphBuilder graph;
  graph.output(graph.input("wave", DType::float32, {1, 3000}));
  const Program program = graph.build().compile();
  const auto wave = [](double second) { return std::sin(2 * std::numbers::pi * 100 * second); };
  const auto at_44100 = [&](const Index& at) { return wave(static_cast<double>(at[0]) / 44100); };
  const Audio audio{Tensor::generate<float>({44100, 2}, at_44100), 44100};
  EXPECT_REFUSED(prepare_audio(audio, program), "sample rate");
  EXPECT_REFUSED(prepare_audio(audio, program, {.sample_rate = 8000}), "prepare_windows");
  const std::vector<Tensor> windows = prepare_windows(audio, program, {.sample_rate = 8000});
  ASSERT_EQ(windows.size(), 3U);
  EXPECT_NEAR(windows[1].values<float>()[10], wave(3010.0 / 8000), 1e-4);
  EXPECT_EQ(windows[2].values<float>()[2000], 0);
  const Tensor part = prepare_audio(audio, program, {.sample_rate = 8000, .start = 0.375});
  EXPECT_EQ(values_of<float>(part), values_of<float>(windows[1]));
}

TEST(Normalization, NeedsARangeForSmallDeviations) {
  const TensorInfo input{DType::float32, {1, 1, 1, 3}};
  const Image black(1, 1, 3);
  EXPECT_REFUSED(prepare_image(black, input, {.normalization = Normalization{{0.5}, {0.25}}}),
                 "0 to 1");
  const Normalization fractions{{0.5}, {0.25}, PixelRange{0, 1}};
  EXPECT_EQ(prepare_image(black, input, {.normalization = fractions}).tensor.values<float>()[0],
            -2);
}

TEST(Image, ARowOfATemporaryKeepsItAlive) {
  const auto row = Image(Tensor::from_values<uint8_t>({2, 2}, {1, 2, 3, 4})).row(1);
  EXPECT_EQ(std::vector(row.begin(), row.end()), (std::vector<uint8_t>{3, 4}));
}

TEST(Resize, CropsTheLongestImageWithoutScalingAllOfIt) {
  Image image(kMaxImageSide, 1, 1);
  image.pixels()[kMaxImageSide / 2] = 200;
  EXPECT_EQ(resize(image, 1, 1, {.fit = Fit::crop, .shortest_edge = 255}).pixels()[0], 200);
}

TEST(Values, AreNormalisedQuantizedAndCast) {
  const Tensor pixels = Tensor::from_values<uint8_t>({2, 2}, {0, 10, 20, 30});
  EXPECT_EQ(values_of<float>(normalize(pixels, {{10, 20}, {2}})),
            (std::vector{-5.F, -5.F, 5.F, 5.F}));
  EXPECT_EQ(values_of<float>(normalize(pixels, {{0}, {1, 10}}, 0)),
            (std::vector{0.F, 10.F, 2.F, 3.F}));
  const Tensor steps = quantize(pixels, DType::int8, Quantization::per_tensor(4, 120));
  EXPECT_EQ(values_of<int8_t>(steps), (std::vector<int8_t>{120, 123, 125, 127}));
  EXPECT_EQ(values_of<float>(dequantize(steps)), (std::vector{0.F, 12.F, 20.F, 28.F}));
  const float nan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(
      values_of<uint8_t>(cast(Tensor::from_values<float>({3}, {500, 4.9F, nan}), DType::uint8)),
      (std::vector<uint8_t>{255, 4, 0}));
}

TEST(Mapping, UndoesALetterboxAndATurn) {
  // Turned, the 200x100 source is 100x200, and lies at x = 25 to 75 at half its size.
  const Mapping mapping(200, 100, 100, 100, {.fit = Fit::letterbox, .quarter_turns = 1});
  const Box box = mapping.to_source(Box{25, 0, 35, 5});
  EXPECT_EQ((std::vector{box.left, box.top, box.right, box.bottom}),
            (std::vector<double>{190, 0, 200, 20}));
}

TEST(Resize, OwnsItsPixelsWhenNothingChanges) {
  std::vector<uint8_t> frame = {1, 2};
  const Image resized =
      resize(Image(Tensor::borrow({DType::uint8, {1, 2}}, std::as_bytes(std::span(frame)))), 2, 1);
  frame[0] = 9;
  EXPECT_EQ(resized.pixels()[0], 1);
}

}  // namespace
}  // namespace ferrule::processing
