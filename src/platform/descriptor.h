// Memory and events that a caller hands over as file descriptors.
#pragma once

#include <cstddef>
#include <memory>

namespace ferrule::platform {

/// Maps `size` bytes from `offset`, shared with other mappings, and with the PROT_* flags in
/// `protection`. Null if the system refuses, or the file is too short. It outlives the descriptor.
std::shared_ptr<std::byte> map_descriptor(int descriptor, size_t offset, size_t size,
                                          int protection);
bool allows_reading(int protection) noexcept;
bool allows_writing(int protection) noexcept;

/// A copy for the caller to close; -1 if it is not open.
int duplicate_descriptor(int descriptor) noexcept;
/// A copy of a descriptor, which is closed with its last owner. Null if it is not open.
std::shared_ptr<const int> copy_descriptor(int descriptor);
/// Waits until the descriptor can be read, as a fence can once it is signalled. False on an error.
bool wait_until_readable(int descriptor) noexcept;

}  // namespace ferrule::platform
