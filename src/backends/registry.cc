#include "backends/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/plugin/plugin_backend.h"
#include "backends/reference/reference_backend.h"
#include "backends/vulkan/vulkan_backend.h"
#include "base/fail.h"
#include "kernels/core/isa.h"

namespace ferrule {
namespace {

struct BackendType {
  std::string_view name;
  bool is_device = false;
  /// Null for a backend that every machine has.
  bool (*is_available)() = nullptr;

  std::unique_ptr<Backend> (*make)(const CompileOptions& options, const Module* module) = nullptr;
};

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

bool is_library(std::string_view name) noexcept {
  return name.find_first_of("/\\") != std::string_view::npos || name.ends_with(".so") ||
         name.ends_with(".dll") || name.ends_with(".dylib");
}

const BackendType& backend_type(std::string_view name) {
  const auto found = std::ranges::find(kBackendTypes, name, &BackendType::name);
  if (found != kBackendTypes.end()) return *found;
  const std::vector<std::string> names = backend_names(/*only_available=*/false);
  fail(ErrorCode::invalid_argument,
       "there is no backend called {}; use {} or {}, or the path of a library", quote(name),
       fmt::format("{}", fmt::join(names.begin(), names.end() - 1, ", ")), names.back());
}

std::vector<std::string> named_backends(const CompileOptions& options) {
  std::vector<std::string> names = {options.backend};
  for (const Assignment& assignment : options.assign) {
    if (std::ranges::count(names, assignment.backend) == 0) names.push_back(assignment.backend);
  }
  return names;
}

bool is_gpu(std::string_view name) { return is_device_backend(name) && !is_library(name); }

}  // namespace

std::vector<std::string> backends_to_open(const CompileOptions& options) {
  const std::vector<std::string> named = named_backends(options);
  std::vector<std::string> names;
  for (const std::string& name : named) {
    if (is_library(name) || backend_type(name).is_device) names.push_back(name);
  }
  for (const BackendType& type : kBackendTypes) {
    if (!type.is_device && (!names.empty() || std::ranges::count(named, type.name) > 0))
      names.emplace_back(type.name);
  }
  return names;
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const Module* module) {
  kernels::choose_isa(options.isa);  // A wrong name is refused even by a backend that ignores it.
  if (is_library(options.backend)) return make_plugin_backend(options);
  return backend_type(options.backend).make(options, module);
}

bool is_device_backend(std::string_view name) noexcept {
  return is_library(name) || std::ranges::any_of(kBackendTypes, [&](const BackendType& type) {
           return type.is_device && type.name == name;
         });
}

bool uses_device(const CompileOptions& options) {
  return is_device_backend(options.backend) ||
         std::ranges::any_of(options.assign, is_device_backend, &Assignment::backend);
}

bool has_fp16(const CompileOptions& options) {
  return std::ranges::any_of(named_backends(options), is_gpu);
}

CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options) {
  options.backend = backend;
  if (!has_fp16(options) && std::ranges::any_of(all, is_gpu)) options.precision = Precision::fp32;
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
