// The parts of file.h that are the same on every system.
#include "platform/file.h"

#include <system_error>

#include "platform/memory.h"

namespace ferrule::platform {

std::shared_ptr<const std::byte> InputFile::read_into_pages(size_t slack) const {
  const auto pages = std::make_shared<Pages>();
  pages->grow(size() + slack);
  read(0, {pages->data(), size()});
  return {pages, pages->data()};
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ferrule::platform
