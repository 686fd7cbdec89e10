// Runs one case of the operator suite on a backend, and compares it with the reference.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "conformance/recipes.h"
#include "ferrule/model.h"
#include "tensor/output_folder.h"

namespace ferrule::conformance {

class Case {
 public:
  enum class Outcome : uint8_t { passed, failed, refused };

  /// Runs it fused, and then node by node.
  Case(const Variant& variant, uint64_t seed, CompileOptions options);

  /// `refused` if the backend took no node.
  Outcome outcome() const noexcept { return outcome_; }
  /// What is wrong, or why the backend took no node.
  const std::string& note() const noexcept { return note_; }

  /// Writes the graph, `command`, and the tensors: inputs, constants, and expected and actual
  /// results.
  std::vector<OutputFolder::Renamed> save(const std::filesystem::path& folder,
                                          std::string_view command) const;

 private:
  void check(const Program& program);

  Draft draft_;
  Outcome outcome_ = Outcome::refused;
  std::string note_;
  std::vector<Tensor> results_;
};

}  // namespace ferrule::conformance
