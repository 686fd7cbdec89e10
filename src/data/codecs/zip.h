#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct zip;

namespace ferrule::processing {

/// A zip archive at the end of some bytes, which must outlive it.
class ZipArchive {
 public:
  /// Throws `invalid_input` when there is none, or a damaged one.
  explicit ZipArchive(std::span<const std::byte> bytes);

  std::vector<std::string> names() const;
  /// A member's content. Throws `over_limit`, before unzipping it, when it is over `limit` bytes.
  std::vector<std::byte> read(const std::string& name, size_t limit) const;

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace ferrule::processing
