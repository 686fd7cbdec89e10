#include "base/file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <string>

#include "base/aligned_buffer.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "support/refusal.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMappedSize = 2 << 20;

std::string text_of(const FileBytes& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

class File : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "ferrule-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { fs::remove_all(folder_); }
  auto entry_count() const { return std::distance(fs::directory_iterator(folder_), {}); }

  fs::path folder_;
};

TEST_F(File, HoldsThePartsThatWereWritten) {
  const std::string_view head = "head ";
  const std::string_view tail = "tail";
  write_file_atomically(folder_ / "é x",
                        {std::as_bytes(std::span(head)), std::as_bytes(std::span(tail))});
  EXPECT_EQ(text_of(*FileBytes::map(folder_ / "é x")), "head tail");
  EXPECT_EQ(entry_count(), 1);
}

TEST_F(File, CanBeEmpty) {
  write_file_atomically(folder_ / "empty", "");
  EXPECT_TRUE(FileBytes::map(folder_ / "empty")->bytes().empty());
}

TEST_F(File, IsReplacedWithoutDisturbingAReader) {
  write_file_atomically(folder_ / "model", "old content");
  const auto reader = FileBytes::map(folder_ / "model");
  write_file_atomically(folder_ / "model", "new");
  EXPECT_EQ(text_of(*reader), "old content");
  EXPECT_EQ(text_of(*FileBytes::map(folder_ / "model")), "new");
}

TEST_F(File, LeavesNoDraftAfterAFailedWrite) {
  fs::create_directory(folder_ / "taken");
  EXPECT_REFUSED(write_file_atomically(folder_ / "taken", "text"), "taken");
  EXPECT_REFUSED(write_file_atomically(folder_ / "absent" / "file", "text"), "No such file");
  EXPECT_EQ(entry_count(), 1);
}

TEST_F(File, MustBeARegularFile) {
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_REFUSED(FileBytes::map(folder_ / "pipe"), "not a regular file");
  EXPECT_REFUSED(FileBytes::map(folder_), "a folder");
  EXPECT_REFUSED(FileBytes::map(folder_ / "absent"), "No such file");
}

TEST_F(File, StaysReadableAfterEviction) {
  const std::string content(kMappedSize, 'x');
  write_file_atomically(folder_ / "big", content);
  const auto file = FileBytes::map(folder_ / "big");
  file->evict(file->bytes().subspan(1));
  file->evict(std::as_bytes(std::span(content)));
  EXPECT_EQ(text_of(*file), std::string(kMappedSize, 'x'));
  EXPECT_EQ(content, std::string(kMappedSize, 'x'));
}

TEST_F(File, GivesCopiesThatOutlastAChange) {
  write_file_atomically(folder_ / "big", std::string(kMappedSize - 1, 'x') + 'y');
  const auto file = FileBytes::map(folder_ / "big");
  const std::span<const std::byte> bytes = file->bytes();
  const auto first = file->copy_of(bytes.subspan(1));
  EXPECT_EQ(file->copy_of(bytes.subspan(1)), first);
  // Further ranges that overlap it are parts of one copy.
  const auto second = file->copy_of(bytes.subspan(2));
  EXPECT_EQ(file->copy_of(bytes.subspan(3)).get(), second.get() + 1);
  EXPECT_EQ(file->copy_of({first.get(), 1}), nullptr);

  fs::resize_file(folder_ / "big", 0);
  EXPECT_EQ(first.get()[kMappedSize - 2], std::byte{'y'});
  EXPECT_EQ(second.get()[kMappedSize - 3], std::byte{'y'});
  EXPECT_REFUSED(file->bytes(), "has changed");
}

TEST(AlignedBuffer, IsAlignedZeroedAndFollowedBySlack) {
  for (const size_t size : {0, 1, 63, 1000}) {
    const AlignedBuffer buffer(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kAlignment, 0U);
    EXPECT_EQ(std::string(buffer.as<char>(), size + kReadSlack),
              std::string(size + kReadSlack, '\0'));
  }
  EXPECT_THROW(AlignedBuffer{SIZE_MAX}, std::bad_alloc);
}

TEST(Arithmetic, ReportsOverflow) {
  EXPECT_EQ(checked_add(INT64_MAX - 1, 1), INT64_MAX);
  EXPECT_EQ(checked_add(INT64_MAX, 1), std::nullopt);
  EXPECT_EQ(checked_multiply(int64_t{1} << 32, int64_t{1} << 31), std::nullopt);
  EXPECT_EQ(round_up(65, 64), 128);
  EXPECT_EQ(round_up(64, 64), 64);
}

TEST(Quote, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(quote("猫 café"), "\"猫 café\"");
  EXPECT_EQ(quote("a\x1b[2J\n\"b"), R"("a\x1b[2J\n\"b")");
  EXPECT_EQ(quote("a\xff"), R"("a\xff")");
}

}  // namespace
}  // namespace ferrule
