#include "platform/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace ferrule::platform {

std::shared_ptr<std::byte> map_descriptor(int descriptor, size_t offset, size_t size,
                                          int protection) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return nullptr;
  // Reading a mapping past the end of its file would raise a signal.
  const auto length = static_cast<size_t>(status.st_size);
  if (S_ISREG(status.st_mode) && (offset > length || size > length - offset)) return nullptr;
  void* const start =
      mmap(nullptr, size, protection, MAP_SHARED, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [size](std::byte* block) { munmap(block, size); }};
}

bool allows_reading(int protection) noexcept { return (protection & PROT_READ) != 0; }
bool allows_writing(int protection) noexcept { return (protection & PROT_WRITE) != 0; }

int duplicate_descriptor(int descriptor) noexcept { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

std::shared_ptr<const int> copy_descriptor(int descriptor) {
  const std::shared_ptr<int> copy(new int(-1), [](const int* held) {
    if (*held >= 0) close(*held);
    delete held;
  });
  *copy = duplicate_descriptor(descriptor);
  return *copy < 0 ? nullptr : copy;
}

bool wait_until_readable(int descriptor) noexcept {
  pollfd request{descriptor, POLLIN, 0};
  while (poll(&request, 1, -1) < 0) {
    if (errno != EINTR) return false;
  }
  return (request.revents & POLLIN) != 0;
}

}  // namespace ferrule::platform
