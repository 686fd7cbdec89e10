#pragma once

#include <algorithm>
#include <filesystem>
#include <utility>

#include "ferrule/model.h"

namespace ferrule::lite {

/// What LiteRT's GPU delegate stands for. To allow a loss of precision is not to demand it, so a
/// GPU without float16 is not refused.
inline CompileOptions gpu_options(bool allows_precision_loss, std::filesystem::path cache_dir) {
  const bool uses_fp16 = allows_precision_loss && std::ranges::all_of(devices().gpus, &Gpu::fp16);
  return {.backend = "vulkan",
          .precision = uses_fp16 ? Precision::fp16 : Precision::fp32,
          .cache_dir = std::move(cache_dir)};
}

}  // namespace ferrule::lite
