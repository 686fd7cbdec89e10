// The options that choose a model and how to compile it.
#pragma once

#include <string>
#include <vector>

#include "command.h"
#include "ferrule/model.h"

namespace ferrule::cli {

inline constexpr int kMaxThreads = 1024;

/// --isa, --device and --backend-option.
std::vector<Option> device_options(CompileOptions& compile);

struct ModelFlags {
  std::string path;
  LoadOptions load;
  CompileOptions compile;

  /// MODEL, and the flags for all of `compile` but the backend and the threads.
  void add_to(std::vector<Option>& options);
  /// --backend and --threads, for a command that takes one of each.
  void add_backend_to(std::vector<Option>& options);
  /// --run-from-mapping, for a command that passes `load` on.
  void add_load_to(std::vector<Option>& options);
};

}  // namespace ferrule::cli
