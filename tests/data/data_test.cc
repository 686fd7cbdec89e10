// Tests of the readers that need no other library. tests/python/cli checks them against NumPy and
// Pillow.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "base/file.h"
#include "data/labels.h"
#include "data/outputs/classes.h"
#include "support/refusal.h"
#include "tensor/generate.h"
#include "tensor/npy.h"

namespace ferrule::processing {
namespace {

using Bytes = std::vector<std::byte>;
using Strings = std::vector<std::string>;

Bytes bytes_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

Bytes npy_file(const std::string& header, size_t data_bytes) {
  return bytes_of(std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' +
                  header + std::string(data_bytes, '\0'));
}

/// Two rows of two palette indices, 4 bits each.
Bytes bmp_file() {
  Bytes file = bytes_of("BM");
  for (const uint32_t word : {70U, 0U, 62U, 40U, 2U, 2U, 0x40001U, 0U, 8U, 0U, 0U, 2U, 0U,  //
                              0x010203U, 0x040506U, 0x01U, 0x10U}) {
    for (int shift = 0; shift < 32; shift += 8)
      file.push_back(static_cast<std::byte>(word >> shift));
  }
  return file;
}

/// Every truncation is refused. A changed byte may be accepted or refused, and nothing else.
template <typename Decode>
void expect_damage_to_be_survived(const Bytes& file, Decode decode) {
  decode(file);
  for (auto end = file.begin(); end != file.end(); ++end) {
    EXPECT_THROW(decode(Bytes(file.begin(), end)), Error) << end - file.begin() << " bytes";
  }
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Bytes damaged = file;
    damaged[random.bits() % file.size()] = static_cast<std::byte>(random.bits());
    refused += refuses([&] { decode(damaged); }, "") ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
}

TEST(Npy, ReadsHeadersAsOtherWritersSpellThem) {
  for (const char* header : {"{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 3L), }\n",
                             R"({"shape":(2,3,),"fortran_order":False,"descr":"=i2"})"}) {
    EXPECT_EQ(decode_npy(npy_file(header, 12)).info(), (TensorInfo{DType::int16, {2, 3}}));
  }
}

TEST(Npy, RefusesAShapeThatTheFileDoesNotHold) {
  const std::string start = "{'descr': '<f8', 'fortran_order': True, 'shape': ";
  EXPECT_REFUSED(decode_npy(npy_file(start + "(1000000, 1000000)}", 8)), "cut short");
  EXPECT_REFUSED(decode_npy(npy_file(start + "(4294967296, 4294967296)}", 0)), "limit");
  EXPECT_REFUSED(decode_npy(npy_file(start + "(-1,)}", 8)), "damaged");
}

TEST(Npy, SurvivesDamage) {
  expect_damage_to_be_survived(
      npy_file("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }\n", 24), decode_npy);
}

TEST(Image, BmpRowsAreStoredBottomFirst) {
  const Image image = decode_image(bmp_file());
  EXPECT_EQ(std::vector(image.pixels().begin(), image.pixels().end()),
            (std::vector<uint8_t>{4, 5, 6, 1, 2, 3, 1, 2, 3, 4, 5, 6}));
}

TEST(Image, SurvivesDamage) {
  const auto png = FileBytes::map(FERRULE_SOURCE_DIR "/examples/fashion_mnist/images/bag.png");
  const auto decode = [](const Bytes& file) { decode_image(file); };
  // The last four bytes are the checksum of the empty closing chunk, which no pixel depends on.
  expect_damage_to_be_survived(Bytes(png->bytes().begin(), png->bytes().end() - 4), decode);
  expect_damage_to_be_survived(bmp_file(), decode);
}

TEST(Image, ShrinkingTheLongestRowKeepsAFlatColour) {
  Image image(kMaxImageSide, 1, 1);
  std::ranges::fill(image.pixels(), 255);
  EXPECT_EQ(resize(image, 1, 1).pixels()[0], 255);
}

TEST(Labels, KeepTheirLineNumbers) {
  EXPECT_EQ(parse_labels("\xEF\xBB\xBF"
                         "cat \r\n\r\nsea lion\r\n\r\n")
                .names,
            (Strings{"cat", "", "sea lion"}));
  EXPECT_EQ(parse_labels("cat\ndog").names, (Strings{"cat", "dog"}));
  EXPECT_EQ(parse_labels("cat\rdog\r").names, (Strings{"cat", "dog"}));
}

TEST(Labels, FitOnlyListsOfScores) {
  EXPECT_EQ(class_count({DType::float32, {10}}), 10U);
  EXPECT_EQ(class_count({DType::float32, {4, 1, 1, 10}}), 10U);
  EXPECT_EQ(class_count({DType::float32, {1, 10, 1, 1}}), 10U);
  EXPECT_EQ(class_count({DType::float32, {1, 5, 5, 10}}), 0U);
  EXPECT_EQ(class_count({DType::float32, {}}), 0U);
}

TEST(TopClasses, PutsTiesInOrderAndNanLast) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor scores = Tensor::from_values<float>({2, 4}, {nan, 1, 2, 2, -1, nan, -3, 0});
  std::vector<size_t> order;
  for (const RankedClass& ranked : top_classes(scores, 9)) order.push_back(ranked.index);
  EXPECT_EQ(order, (std::vector<size_t>{2, 3, 1, 0, 3, 0, 2, 1}));
}

}  // namespace
}  // namespace ferrule::processing
