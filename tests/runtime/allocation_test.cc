#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <thread>

#include "base/thread_pool.h"
#include "ferrule/execution.h"
#include "graph/graph_writer.h"
#include "graph/validate.h"
#include "ops/control/subgraphs.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/compare.h"
#include "ops/linear/matmul.h"
#include "support/networks.h"

namespace {

/// On any thread, through malloc and its relatives, where operator new ends up too.
std::atomic<long> allocations = 0;

}  // namespace

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define FERRULE_SANITIZED
#endif
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FERRULE_SANITIZED
#endif

#ifdef FERRULE_SANITIZED

// A sanitizer owns the allocator, and calls this if the program defines it.
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*,
                                                                       size_t) {
  ++allocations;
}

#elif defined(__GLIBC__)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
void* calloc(size_t count, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}
void* realloc(void* memory, size_t size) noexcept {
  ++allocations;
  return __libc_realloc(memory, size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#else
#define FERRULE_CANNOT_COUNT_ALLOCATIONS
#endif

namespace ferrule::testing {
namespace {

template <typename Action>
long allocations_in(const Action& action) {
  const long before = allocations;
  action();
  return allocations - before;
}

class Allocation : public ::testing::Test {
#ifdef FERRULE_CANNOT_COUNT_ALLOCATIONS
  void SetUp() override { GTEST_SKIP() << "counting allocations needs glibc or a sanitizer"; }
#endif
};

TEST_F(Allocation, IsCounted) {
  // Volatile, or the compiler may leave the allocations out.
  void* volatile memory = nullptr;
  EXPECT_EQ(allocations_in([&] { memory = std::calloc(1, 8); }), 1);
  std::free(memory);
  EXPECT_EQ(allocations_in([&] { memory = ::operator new(8); }), 1);
  ::operator delete(memory);
  EXPECT_EQ(allocations_in([&] { memory = ::operator new(64, std::align_val_t{64}); }), 1);
  ::operator delete(memory, std::align_val_t{64});
}

/// A sanitizer allocates on a new thread when that first gets a processor, which on a busy machine
/// can be during the second run. So there the pool's threads have all worked before the first.
std::shared_ptr<Scheduler> scheduler_for([[maybe_unused]] int threads) {
#ifdef FERRULE_SANITIZED
  std::shared_ptr<Scheduler> pool = make_thread_pool(threads);
  std::atomic<int> arrived = 0;
  parallel_for(*pool, static_cast<size_t>(threads), [&](size_t /*task*/, int /*worker*/) {
    ++arrived;
    while (arrived < threads) std::this_thread::yield();
  });
  return pool;
#else
  return nullptr;
#endif
}

void expect_none_in_second_run(const Model& model) {
  const Tensor input(model.inputs()[0].info);
  // A GPU's driver allocates as it pleases.
  for (const char* backend : {"cpu", "reference"}) {
    for (const int threads : {1, 2}) {
      Execution execution(model.compile(
          {.backend = backend, .threads = threads, .scheduler = scheduler_for(threads)}));
      const auto run = [&] {
        execution.set_input(0, input);
        execution.run();
      };
      EXPECT_GT(allocations_in(run), 0);
      EXPECT_EQ(allocations_in(run), 0) << backend << " on " << threads << " threads";
    }
  }
}

TEST_F(Allocation, NoneInTheSecondRunOfAFloatModel) {
  expect_none_in_second_run(small_network(DType::float32));
}

TEST_F(Allocation, NoneInTheSecondRunOfAnInt8Model) {
  expect_none_in_second_run(small_network(DType::int8));
}

TEST_F(Allocation, NoneInTheSecondRunOfAModelFile) {
  expect_none_in_second_run(
      Model::load(FERRULE_SOURCE_DIR "/examples/fashion_mnist/resnet_int8.tflite"));
}

/// A loop over a counter, its limit and a state, which a layer updates in each iteration.
Model recurrent_model() {
  const auto start = [](GraphWriter& writer) {
    return std::vector{writer.add_input("i", {DType::int32}), writer.add_input("n", {DType::int32}),
                       writer.add_input("state", {DType::float32, {1, 32}})};
  };
  GraphWriter condition;
  const std::vector<TensorId> seen = start(condition);
  condition.add_output(condition.add_operator("less", ops::Compare{ops::Relation::less},
                                              {seen[0], seen[1]}, {{DType::boolean}})[0]);

  GraphWriter body;
  const std::vector<TensorId> state = start(body);
  const TensorId one =
      body.add_constant(std::make_shared<const Tensor>(Tensor::from_values<int32_t>({}, {1})));
  const TensorId weights =
      body.add_constant(std::make_shared<const Tensor>(DType::float32, Shape{32, 32}));
  body.add_output(body.add_operator("add", ops::Binary{ops::BinaryKind::add}, {state[0], one},
                                    {{DType::int32}})[0]);
  body.add_output(state[1]);
  body.add_output(body.add_operator("layer", ops::FullyConnected{}, {state[2], weights}, {{}})[0]);

  GraphWriter main;
  const std::vector<TensorId> given = start(main);
  main.add_output(
      main.add_operator("loop", ops::While{1, 2}, given, {{DType::int32}, {DType::int32}, {}})[0]);
  Module module{.format = "builder", .graphs = {main.graph(), condition.graph(), body.graph()}};
  validate(module);
  return Model(std::make_shared<const Module>(std::move(module)));
}

TEST_F(Allocation, NoneInTheIterationsOfALoop) {
  Execution execution(recurrent_model().compile({.threads = 1}));
  execution.set_input(0, Tensor::from_values<int32_t>({}, {0}));
  execution.set_input(2, Tensor(DType::float32, {1, 32}));
  const auto allocations_for = [&](int32_t iterations) {
    execution.set_input(1, Tensor::from_values<int32_t>({}, {iterations}));
    const long count = allocations_in([&] { execution.run(); });
    EXPECT_EQ(execution.output(0).values<int32_t>()[0], iterations);
    return count;
  };
  allocations_for(4);
  const long few = allocations_for(4);
  EXPECT_EQ(allocations_for(1000), few);
}

}  // namespace
}  // namespace ferrule::testing
