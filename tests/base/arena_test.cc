#include "base/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/aligned_buffer.h"
#include "compiler/program_impl.h"
#include "ferrule/graph_builder.h"
#include "support/networks.h"

namespace ferrule::testing {
namespace {

/// Lifetimes as in a network: most blocks are read at once, and a few much later.
std::vector<ArenaBlock> random_blocks(std::mt19937& engine) {
  std::vector<ArenaBlock> blocks(1 + engine() % 80);
  for (size_t step = 0; step < blocks.size(); ++step) {
    const size_t size = 1 + engine() % 100'000;
    const size_t life = engine() % 4 == 0 ? 1 + engine() % 20 : 1;
    blocks[step] = {size, step, step + life};
  }
  return blocks;
}

TEST(Arena, BlocksInUseTogetherNeverOverlap) {
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<ArenaBlock> blocks = random_blocks(engine);
    const size_t size = assign_offsets(blocks);
    for (const ArenaBlock& a : blocks) {
      ASSERT_EQ(a.offset % kAlignment, 0U);
      ASSERT_LE(a.offset + a.size, size);
      for (const ArenaBlock& b : blocks) {
        const bool together = &a != &b && a.first <= b.last && b.first <= a.last;
        const bool overlap = a.offset < b.offset + b.size && b.offset < a.offset + a.size;
        ASSERT_FALSE(together && overlap) << "trial " << trial;
      }
    }
  }
}

TEST(Arena, ThousandsOfBlocksInUseTogetherArePackedToo) {
  std::mt19937 engine(4);  // NOLINT(bugprone-random-generator-seed)
  std::vector<ArenaBlock> blocks(4000);
  for (size_t step = 0; step < blocks.size(); ++step) {
    blocks[step] = {engine() % 20 * 100, step, step + engine() % 1000};
  }
  const size_t size = assign_offsets(blocks);
  EXPECT_LE(size, peak_live_bytes(blocks) * 5 / 4);
  size_t clashes = 0;
  for (const ArenaBlock& a : blocks) {
    ASSERT_EQ(a.offset % kAlignment, 0U);
    ASSERT_LE(a.offset + a.size, size);
    clashes += std::ranges::count_if(blocks, [&](const ArenaBlock& b) {
      return &a != &b && a.first <= b.last && b.first <= a.last &&
             std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
    });
  }
  EXPECT_EQ(clashes, 0U);
}

TEST(Arena, StaysNearTheLiveBytes) {
  std::mt19937 engine(2);  // NOLINT(bugprone-random-generator-seed)
  size_t arenas = 0;
  size_t peaks = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<ArenaBlock> blocks = random_blocks(engine);
    peaks += peak_live_bytes(blocks);
    arenas += assign_offsets(blocks);
  }
  EXPECT_LE(arenas, peaks + peaks / 10);
}

TEST(Arena, PeakIsTheLargestSumInOneStep) {
  const std::vector<ArenaBlock> blocks = {{64, 0, 1}, {128, 1, 2}, {256, 2, 3}, {64, 4, 4}};
  EXPECT_EQ(peak_live_bytes(blocks), 384U);
}

TEST(Arena, ANetworkNeedsLittleMoreThanItsLiveBytes) {
  const Model model = small_network(DType::float32);
  for (const char* backend : {"cpu", "reference"}) {
    const Program program = model.compile({.backend = backend});
    const size_t live = program.impl().main_plan().memory.live_bytes;
    EXPECT_GE(program.arena_bytes(), live);
    EXPECT_LE(program.arena_bytes(), live + live / 4) << backend;
    EXPECT_LT(program.arena_bytes(),
              model.compile({.backend = backend, .optimize = false}).arena_bytes());
  }
}

/// Int8 operators that can work in place, or on parts of one another's tensors, wired at random.
Model random_graph(std::mt19937& engine) {
  GraphBuilder g;
  const Shape shape{4, 32};
  std::vector values = {g.quantize(g.input("x", DType::float32, shape), DType::int8,
                                   Quantization::per_tensor(0.02F, 0))};
  for (int i = 0; i < 30; ++i) {
    const auto a = values[values.size() - 1 - engine() % std::min<size_t>(values.size(), 3)];
    const auto b = values[engine() % values.size()];
    const auto first_row = static_cast<int64_t>(engine() % 5);
    // clang-format off
    switch (engine() % 6) {
      case 0:  values.push_back(g.add(a, b)); break;
      case 1:  values.push_back(g.sub(b, a)); break;
      case 2:  values.push_back(g.hard_swish(a)); break;
      case 3:  values.push_back(g.reshape(g.reshape(b, {-1}), shape.extents())); break;
      case 4:  values.push_back(g.reshape(g.transpose(a, {1, 0}), shape.extents())); break;
      default: values.push_back(g.slice(g.concat({a, b}, 0), {first_row, 0}, shape.extents()));
    }
    // clang-format on
    if (i == 29 || engine() % 5 == 0) g.output(values.back());
  }
  return g.build();
}

TEST(Arena, SharingMemoryChangesNoResultOfARandomGraph) {
  std::mt19937 engine(3);  // NOLINT(bugprone-random-generator-seed)
  for (uint32_t trial = 0; trial < 100; ++trial) {
    const Model model = random_graph(engine);
    const auto run = [&](const CompileOptions& options) {
      Execution execution(model.compile(options));
      execution.set_input(0, noise({4, 32}, trial));
      execution.run();
      return execution;
    };
    const Execution apart = run({.backend = "reference", .threads = 1, .optimize = false});
    for (const std::string& backend : devices().backends) {
      const Execution shared = run({.backend = backend, .threads = 1});
      for (int i = 0; i < std::ssize(model.outputs()); ++i) {
        ASSERT_TRUE(same_bytes(shared.output(i), apart.output(i)))
            << backend << ", trial " << trial << ", output " << i;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
