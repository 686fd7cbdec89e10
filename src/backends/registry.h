// The backends that Ferrule has, in the order in which they are asked for a node.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "ferrule/model.h"

namespace ferrule {

struct BackendType {
  std::string_view name;
  /// Whether it runs on a device with memory of its own, such as a GPU. A device is opened only
  /// when the caller names it, takes no symbolic shapes, and is the only kind that has fp16.
  bool is_device = false;
  /// Null for a backend that every machine has.
  bool (*is_available)() = nullptr;

  std::unique_ptr<Backend> (*make)(const CompileOptions& options, const Module* module) = nullptr;
};

/// A node that one backend refuses is offered to those after it. The last refuses none.
std::span<const BackendType> backend_types() noexcept;

/// Throws `invalid_argument`, with the names that there are, at an unknown one.
const BackendType& backend_type(std::string_view name);

/// The backend that `options` names. If a `module` is given, it must outlive the backend.
std::unique_ptr<Backend> make_backend(const CompileOptions& options,
                                      const Module* module = nullptr);

/// False for an unknown name.
bool is_device_backend(std::string_view name) noexcept;
/// Whether the options name a device, for the program or for some operators.
bool uses_device(const CompileOptions& options);

/// `options` for `backend`, which is one of `all` that are to be compared. If fp16 was asked for
/// with a device among them, the others get fp32.
CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options);

}  // namespace ferrule
