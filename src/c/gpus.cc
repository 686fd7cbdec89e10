#include <vector>

#include "c/boundary.h"
#include "ferrule/model.h"

using namespace ferrule;
using namespace ferrule::c;

namespace {

const std::vector<ferrule_gpu>& described_gpus() {
  static const std::vector<Gpu> gpus = devices().gpus;
  static const std::vector<ferrule_gpu> described = [] {
    std::vector<ferrule_gpu> all;
    all.reserve(gpus.size());
    for (const Gpu& gpu : gpus) {
      all.push_back({gpu.name.c_str(), gpu.kind.c_str(), gpu.api_version.c_str(), gpu.fp16,
                     gpu.unified_memory, gpu.memory_bytes});
    }
    return all;
  }();
  return described;
}

}  // namespace

ferrule_status ferrule_gpu_count(int* count) {
  return guarded([&] { *required(count, "count") = static_cast<int>(described_gpus().size()); });
}

ferrule_status ferrule_gpu_describe(int index, const ferrule_gpu** gpu) {
  return produce(gpu, [&] {
    const std::vector<ferrule_gpu>& gpus = described_gpus();
    if (index < 0 || index >= std::ssize(gpus)) {
      fail(ErrorCode::invalid_argument, "there is no GPU {}: this machine has {}, numbered from 0",
           index, gpus.size());
    }
    return &gpus[static_cast<size_t>(index)];
  });
}
