// The backends that Ferrule has, in the order in which they are asked for a node.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "ferrule/model.h"

namespace ferrule {

/// The backends that a program with these options needs, in the order in which they are asked: the
/// devices that the options name, and then the processor's from the first that they name. The last
/// refuses no node. Throws `invalid_argument`, with the names that there are, at an unknown one.
std::vector<std::string> backends_to_open(const CompileOptions& options);

/// The backend that `options` names. If a `module` is given, it must outlive the backend.
std::unique_ptr<Backend> make_backend(const CompileOptions& options,
                                      const Module* module = nullptr);

/// Whether it runs on a device with memory of its own, as a GPU and a backend from a library do. A
/// device is opened only when the caller names it, and takes no symbolic shapes. False for an
/// unknown name.
bool is_device_backend(std::string_view name) noexcept;
/// Whether the options name a device, for the program or for some operators.
bool uses_device(const CompileOptions& options);
/// Whether they name one that has Precision::fp16.
bool has_fp16(const CompileOptions& options);

/// `options` for `backend`, which is one of `all` that are to be compared. If fp16 was asked for
/// with a GPU among them, the others get fp32.
CompileOptions options_for(const std::string& backend, const std::vector<std::string>& all,
                           CompileOptions options);

}  // namespace ferrule
