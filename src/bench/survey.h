// What a model holds and would cost, found without running it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/bench.h"
#include "ferrule/model.h"
#include "graph/graph.h"

namespace ferrule {

struct OperatorSurvey {
  std::string type;
  std::string name;
  std::vector<TensorSpec> outputs;
  std::optional<int64_t> macs;
};

/// The plan that one backend makes of the model.
struct BackendSurvey {
  struct Sizes {
    size_t steps = 0;
    size_t weight_bytes = 0;
    size_t arena_bytes = 0;
    size_t live_bytes = 0;
    size_t scratch_bytes = 0;
  };
  std::string name;
  std::string isa;
  std::vector<FallbackOperator> fallbacks;
  /// Absent for a GPU that the options do not name, which is only asked which operators it accepts.
  std::optional<Sizes> sizes;
};

struct Survey {
  std::string format;
  std::vector<std::string> signatures;
  std::map<std::string, std::string> metadata;
  bool has_state = false;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<OperatorSurvey> operators;
  /// The size of the constants, as the file stores them.
  size_t weight_bytes = 0;
  /// If any operator is unsupported, shapes are unreliable and nothing can be planned. The survey
  /// then describes the main graph as the file declares it, with no MACs and no backends.
  std::vector<UnsupportedOperator> unsupported;
  std::optional<int64_t> macs;
  /// The backend that the options name comes first.
  std::vector<BackendSurvey> backends;
};

/// Unlike Model::load(), it does not throw at unsupported operators.
Survey survey_model(const std::filesystem::path& path, const CompileOptions& options);

}  // namespace ferrule
