#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "support/networks.h"
#include "support/refusal.h"

namespace ferrule::testing {
namespace {

/// Memory that ends `gap` bytes before a page that cannot be read.
class Fenced {
 public:
  Fenced(size_t size, size_t gap) : size_(size), gap_(gap) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    usable_ = (size + gap + page - 1) / page * page;
    mapped_ = usable_ + page;
    start_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start_ + usable_, page, PROT_NONE);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(start_, mapped_); }

  std::span<std::byte> bytes() const { return {start_ + usable_ - gap_ - size_, size_}; }

 private:
  size_t size_;
  size_t gap_;
  size_t usable_;
  size_t mapped_;
  std::byte* start_;
};

class Binding : public ::testing::Test {
 protected:
  Tensor expected(uint32_t seed) const {
    return reference_results(model_, network_input(seed)).back();
  }
  static void fill(const Fenced& memory, uint32_t seed) {
    std::ranges::copy(network_input(seed).bytes(), memory.bytes().begin());
  }

  Model model_ = small_network(DType::int8);
  Program program_ = model_.compile({.threads = 2});
  Execution execution_{program_};
  size_t input_size_ = program_.inputs()[0].info.byte_size();
  size_t output_size_ = program_.outputs()[0].info.byte_size();
};

TEST_F(Binding, EachRunSeesTheCallersMemoryWhereverItLies) {
  for (const size_t gap : {0, 1, 4, 60, 64, 256}) {
    const Fenced input(input_size_, gap);
    const Fenced output(output_size_, gap);
    execution_.bind_input(0, input.bytes());
    execution_.bind_output(0, output.bytes());
    for (const uint32_t seed : {1, 2}) {
      fill(input, seed);
      execution_.run();
      EXPECT_TRUE(std::ranges::equal(output.bytes(), expected(seed).bytes())) << gap;
      EXPECT_TRUE(same_bytes(execution_.output(0), expected(seed))) << gap;
    }
    execution_.unbind();
    EXPECT_REFUSED(execution_.run(), "has not been set");
  }
}

TEST_F(Binding, ACopyOfAnOutputOutlivesTheMemory) {
  const Fenced output(output_size_, 256);
  execution_.set_input(0, network_input(1));
  execution_.bind_output(0, output.bytes());
  execution_.run();
  const Tensor copy = execution_.output(0);
  std::ranges::fill(output.bytes(), std::byte{0x55});
  EXPECT_TRUE(same_bytes(copy, expected(1)));
}

TEST_F(Binding, AStagedRunFillsTheOutputWhenItGetsThere) {
  const Fenced input(input_size_, 256);
  const Fenced output(output_size_, 256);
  fill(input, 3);
  execution_.bind_input(0, input.bytes());
  execution_.bind_output(0, output.bytes());
  while (execution_.step()) {
  }
  EXPECT_TRUE(std::ranges::equal(output.bytes(), expected(3).bytes()));
}

TEST_F(Binding, RefusesAWrongSizeAndAnOverlap) {
  const Fenced memory(input_size_, 256);
  EXPECT_REFUSED(execution_.bind_input(0, memory.bytes().subspan(1)), "and is bound to");
  execution_.bind_input(0, memory.bytes());
  execution_.bind_output(0, memory.bytes().first(output_size_));
  EXPECT_REFUSED(execution_.run(), "overlaps");
}

TEST_F(Binding, ACancelledRunThrowsOnceAndCanBeRepeated) {
  execution_.set_input(0, network_input(1));
  execution_.cancel();
  EXPECT_REFUSED(execution_.run(), "cancelled");
  EXPECT_REFUSED(execution_.output(0), "has not run yet");
  execution_.run();
  EXPECT_TRUE(same_bytes(execution_.output(0), expected(1)));
}

TEST_F(Binding, TheLimitOnMemoryCoversTheArena) {
  Execution tight(model_.compile({.max_memory = input_size_ + program_.arena_bytes() / 2}));
  tight.set_input(0, network_input(1));
  EXPECT_REFUSED(tight.run(), "the limit on memory");
}

}  // namespace
}  // namespace ferrule::testing
