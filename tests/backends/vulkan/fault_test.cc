#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "backends/vulkan/device/cache_file.h"
#include "backends/vulkan/test_gpu.h"
#include "base/file.h"
#include "compiler/program_impl.h"
#include "ferrule/graph_builder.h"
#include "support/networks.h"
#include "support/refusal.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;
namespace fs = std::filesystem;

auto fails_on_the_device(const char* words) {
  return Throws<Error>(
      AllOf(Property(&Error::code, ErrorCode::device), Property(&Error::what, HasSubstr(words))));
}

/// Two launches of one small shader, with constants.
Model two_sums() {
  GraphBuilder g;
  const auto x = g.input("x", DType::float32, {256});
  g.output(g.add(g.add(x, noise({256}, 1)), noise({256}, 2)));
  return g.build();
}

bool is_right(const Program& program) {
  const Tensor input = noise({256}, 3);
  return same_bytes(run_once(program, input), reference_results(two_sums(), input).back());
}

/// A temporary folder, whose path is the same in a test and in the process that a death test
/// starts.
class Folder {
 public:
  explicit Folder(const std::string& name)
      : path_(fs::read_symlink("/proc/self/exe").parent_path() / ("vulkan_test." + name)) {
    fs::create_directories(path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// Sets an environment variable until it is destroyed, for the processes that start meanwhile.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

[[noreturn]] void start_without_a_gpu() {
  try {
    static_cast<void>(two_sums().compile({.backend = "vulkan"}));
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    const bool is_unlisted = devices().gpus.empty() && devices().backends.size() == 2;
    const bool cpu_works = is_right(two_sums().compile({.backend = "cpu"}));
    _exit(error.code() == ErrorCode::unsupported && is_unlisted && cpu_works ? 0 : 1);
  }
  _exit(2);
}

TEST(StartDeathTest, WithoutALoaderTheCpuStillWorks) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Folder folder("loader");
  for (const char* name : {"libvulkan.so", "libvulkan.so.1"}) {
    write_file_atomically(folder.path() / name, "not a library");
  }
  const Setting libraries("LD_LIBRARY_PATH", folder.path());
  EXPECT_EXIT(start_without_a_gpu(), ::testing::ExitedWithCode(0), "loader.*install it.*cpu");
}

TEST(StartDeathTest, WithoutADeviceTheCpuStillWorks) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Setting drivers("VK_DRIVER_FILES", "no-such-driver.json");
  const Setting older_name("VK_ICD_FILENAMES", "no-such-driver.json");
  EXPECT_EXIT(start_without_a_gpu(), ::testing::ExitedWithCode(0), "no Vulkan driver.*cpu");
}

TEST(ChoosingAGpu, PrefersARealOneAndTakesAPositionOrAName) {
  const std::vector<Gpu> gpus = {{"llvmpipe (LLVM 15)", "software"},
                                 {"Mali-G78", "integrated"},
                                 {"Radeon RX 7600", "discrete"}};
  EXPECT_EQ(vulkan::choose_gpu(gpus, ""), 2U);
  EXPECT_EQ(vulkan::choose_gpu(gpus, "0"), 0U);
  EXPECT_EQ(vulkan::choose_gpu(gpus, "mali"), 1U);
  EXPECT_EQ(vulkan::choose_gpu(gpus, "7600"), 2U);
  EXPECT_REFUSED(vulkan::choose_gpu(gpus, "7"), "\"Mali-G78\"");
  EXPECT_REFUSED(vulkan::choose_gpu(gpus, "Adreno"), "no GPU \"Adreno\"");
}

TEST(ChoosingAQueue, PrefersOneWithoutGraphics) {
  const VkQueueFamilyProperties all{VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT};
  const VkQueueFamilyProperties compute{VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT};
  const VkQueueFamilyProperties transfer{VK_QUEUE_TRANSFER_BIT};
  EXPECT_EQ(vulkan::choose_queue_family(std::array{all, transfer, compute}), 2U);
  EXPECT_EQ(vulkan::choose_queue_family(std::array{transfer, all}), 1U);
  EXPECT_EQ(vulkan::choose_queue_family(std::array{transfer}), std::nullopt);
}

/// State of the functions that replace the driver's.
int allocations_left = 0;
bool is_lost = false;
size_t cache_bytes_given = 0;

void limit_allocations(VolkDeviceTable& api) {
  driver_api = api;
  api.vkAllocateMemory = [](VkDevice device, auto* info, auto* allocator, auto* memory) {
    if (allocations_left-- <= 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    return driver_api.vkAllocateMemory(device, info, allocator, memory);
  };
}

using Faults = GpuTest;

TEST_F(Faults, RunningOutOfMemoryAtAnyPointIsAnErrorAndLeaksNothing) {
  for (const GpuKind gpu_kind : {GpuKind::phone, GpuKind::card}) {
    const auto gpu = open_gpu(adapter_for(gpu_kind), limit_allocations);
    const auto compile = [&] { return compile_on(gpu, two_sums()); };
    allocations_left = 100;
    compile();
    const int needed = 100 - allocations_left;
    ASSERT_GE(needed, 5);
    for (int allowed = 0; allowed < needed; ++allowed) {
      allocations_left = allowed;
      EXPECT_THAT(compile, fails_on_the_device("the GPU is out of memory"));
    }
    allocations_left = needed;
    EXPECT_TRUE(is_right(compile()));
  }
}

TEST_F(Faults, AFullHeapGivesWayToTheNextKindOfMemory) {
  // The first attempt for each buffer fails.
  const auto gpu = open_gpu(adapter_for(GpuKind::phone), [](VolkDeviceTable& api) {
    driver_api = api;
    api.vkAllocateMemory = [](VkDevice device, auto* info, auto* allocator, auto* memory) {
      if (allocations_left++ % 2 == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
      return driver_api.vkAllocateMemory(device, info, allocator, memory);
    };
  });
  allocations_left = 0;
  EXPECT_TRUE(is_right(compile_on(gpu, two_sums())));
}

TEST_F(Faults, AnArenaBeyondTheLargestAllocationIsAnError) {
  vulkan::Adapter adapter = adapter_for(GpuKind::card);
  adapter.largest_allocation = 1000;
  EXPECT_THAT([&] { compile_on(open_gpu(adapter), two_sums()); },
              fails_on_the_device("over the limit of 1000"));
}

TEST_F(Faults, ATensorBeyondTheLargestBindingStaysOnTheProcessor) {
  vulkan::Adapter adapter = adapter_for(GpuKind::phone);
  adapter.properties.limits.maxStorageBufferRange = 512;
  const Program program = compile_on(open_gpu(adapter), two_sums());
  EXPECT_THAT(program.impl().main_plan().fallbacks.at(0).reason, HasSubstr("at most 512"));
  EXPECT_TRUE(is_right(program));
}

TEST_F(Faults, ALostDeviceIsAnErrorFromThenOn) {
  is_lost = false;
  const auto gpu = open_gpu(adapter_for(GpuKind::card), [](VolkDeviceTable& api) {
    driver_api = api;
    api.vkQueueSubmit = [](VkQueue queue, uint32_t count, auto* submits, VkFence fence) {
      return is_lost ? VK_ERROR_DEVICE_LOST
                     : driver_api.vkQueueSubmit(queue, count, submits, fence);
    };
  });
  const Program program = compile_on(gpu, two_sums());
  EXPECT_TRUE(is_right(program));
  is_lost = true;
  EXPECT_THAT([&] { is_right(program); }, fails_on_the_device("the GPU was lost"));
  is_lost = false;
  EXPECT_THAT([&] { is_right(program); }, fails_on_the_device("the GPU was lost"));
  EXPECT_TRUE(is_right(two_sums().compile({.backend = "cpu"})));
  EXPECT_TRUE(is_right(two_sums().compile({.backend = "vulkan", .fallback = false})));
}

TEST_F(Faults, TheValidationLayersNoticeAMissingBarrier) {
  const auto gpu = open_gpu(adapter_for(GpuKind::phone), [](VolkDeviceTable& api) {
    api.vkCmdPipelineBarrier = [](auto...) {};
  });
  compile_on(gpu, two_sums());
  EXPECT_THAT(take_validation_messages(),
              ::testing::Contains(HasSubstr("SYNC-HAZARD-READ-AFTER-WRITE")));
}

/// Opens the GPU with the cache in `folder` and checks a run. Returns how many bytes of the cache
/// reached the driver.
size_t start_with_cache(const fs::path& folder) {
  const auto watch = [](VolkDeviceTable& api) {
    driver_api = api;
    api.vkCreatePipelineCache = [](VkDevice device, auto* info, auto* allocator, auto* cache) {
      cache_bytes_given = info->initialDataSize;
      return driver_api.vkCreatePipelineCache(device, info, allocator, cache);
    };
  };
  EXPECT_TRUE(
      is_right(compile_on(open_gpu(adapter_for(GpuKind::phone), watch, folder), two_sums())));
  return cache_bytes_given;
}

TEST_F(Faults, ACacheIsUsedUnlessItIsDamagedOrForeign) {
  const Folder folder("cache");
  const fs::path inner = folder.path() / "made on demand";
  const VkPhysicalDeviceProperties device = adapter_for(GpuKind::phone).properties;
  const fs::path file = vulkan::cache_path(inner, device);
  EXPECT_EQ(start_with_cache(inner), 0U);
  EXPECT_GT(start_with_cache(inner), 0U);
  const std::vector<std::byte> good = vulkan::read_cache(file, device);

  fs::resize_file(file, fs::file_size(file) + 1);
  EXPECT_EQ(start_with_cache(inner), 0U);
  EXPECT_GT(start_with_cache(inner), 0U) << "the damaged file was not replaced";
  fs::resize_file(file, 3);
  EXPECT_EQ(start_with_cache(inner), 0U);

  // Undamaged files from another vendor, device and version of the driver.
  using Header = VkPipelineCacheHeaderVersionOne;
  for (const size_t at : {offsetof(Header, vendorID), offsetof(Header, deviceID),
                          offsetof(Header, pipelineCacheUUID)}) {
    std::vector<std::byte> foreign = good;
    foreign[at] ^= std::byte{1};
    vulkan::write_cache(file, foreign);
    EXPECT_EQ(start_with_cache(inner), 0U);
  }
  EXPECT_EQ(start_with_cache(file / "not a folder"), 0U);
}

}  // namespace
}  // namespace ferrule::testing
