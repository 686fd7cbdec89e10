#include "backends/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "backends/vulkan/vulkan_backend.h"
#include "base/fail.h"
#include "kernels/core/isa.h"

namespace ferrule {
namespace {

constexpr std::array kBackendTypes = {
    BackendType{.name = "vulkan",
                .is_device = true,
                .is_available = [] { return !list_gpus().empty(); },
                .make = [](const CompileOptions& options,
                           const Module*) { return make_vulkan_backend(options); }},
    BackendType{.name = "cpu",
                .make =
                    [](const CompileOptions& options, const Module* module) {
                      return make_cpu_backend(kernels::choose_isa(options.isa), options.max_memory,
                                              module);
                    }},
    BackendType{
        .name = "reference",
        .make = [](const CompileOptions&, const Module*) { return make_reference_backend(); }},
};

/// As users see them: the processor's backends first.
std::vector<std::string> backend_names(bool only_available) {
  std::vector<std::string> names;
  for (const bool devices : {false, true}) {
    for (const BackendType& type : kBackendTypes) {
      if (type.is_device != devices) continue;
      if (only_available && type.is_available != nullptr && !type.is_available()) continue;
      names.emplace_back(type.name);
    }
  }
  return names;
}

}  // namespace

std::span<const BackendType> backend_types() noexcept { return kBackendTypes; }

const BackendType& backend_type(std::string_view name) {
  const auto found = std::ranges::find(kBackendTypes, name, &BackendType::name);
  if (found != kBackendTypes.end()) return *found;
  const std::vector<std::string> names = backend_names(/*only_available=*/false);
  fail(ErrorCode::invalid_argument, "there is no backend called {}; use {} or {}", quote(name),
       fmt::format("{}", fmt::join(names.begin(), names.end() - 1, ", ")), names.back());
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const Module* module) {
  kernels::choose_isa(options.isa);  // A wrong name is refused even by a backend that ignores it.
  return backend_type(options.backend).make(options, module);
}

bool is_device_backend(std::string_view name) noexcept {
  return std::ranges::any_of(
      kBackendTypes, [&](const BackendType& type) { return type.is_device && type.name == name; });
}

bool uses_device(const CompileOptions& options) {
  return is_device_backend(options.backend) ||
         std::ranges::any_of(options.assign, is_device_backend, &Assignment::backend);
}

CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options) {
  options.backend = backend;
  if (!uses_device(options) && std::ranges::any_of(all, is_device_backend)) {
    options.precision = Precision::fp32;
  }
  return options;
}

Devices devices() {
  Devices found{.backends = backend_names(/*only_available=*/true), .gpus = list_gpus()};
  for (const kernels::Isa isa : kernels::supported_isas()) {
    found.isas.emplace_back(kernels::to_string(isa));
  }
  return found;
}

}  // namespace ferrule
