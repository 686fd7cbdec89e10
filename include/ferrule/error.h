#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "ferrule/export.h"

namespace ferrule {

enum class ErrorCode : uint8_t {
  invalid_argument,  ///< A call or an option that makes no sense.
  invalid_model,     ///< A damaged, foreign or inconsistent model.
  invalid_input,     ///< Data that does not fit the model.
  unsupported,       ///< Valid, but not implemented by this build, backend or device.
  io,                ///< A file or a process could not be used.
  over_limit,        ///< More memory, work or nesting than a stated limit allows.
  cancelled,         ///< Execution::cancel() stopped the run.
  device,            ///< The GPU or another device failed.
};

/// The one exception type that Ferrule throws, std::bad_alloc aside.
class FERRULE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::optional<int> op = std::nullopt,
        std::string tensor = {})
      : std::runtime_error(message), code_(code), op_(op), tensor_(std::move(tensor)) {}

  ErrorCode code() const noexcept { return code_; }
  /// The number, in the model file, of the operator at fault.
  std::optional<int> op() const noexcept { return op_; }
  /// The name of the tensor at fault, or empty.
  const std::string& tensor() const& noexcept { return tensor_; }
  std::string tensor() const&& { return tensor_; }

 private:
  ErrorCode code_;
  std::optional<int> op_;
  std::string tensor_;
};

}  // namespace ferrule
