#include "data/codecs/npz.h"

#include <algorithm>

#include "data/codecs/foreign.h"
#include "data/read_file.h"
#include "ferrule/processing.h"
#include "tensor/npy.h"

namespace ferrule::processing {
namespace {

constexpr std::string_view kExtension = ".npy";
constexpr size_t kNamesInMessages = 10;

}  // namespace

bool is_npz(std::span<const std::byte> bytes) noexcept {
  return as_text(bytes).starts_with("PK\3\4") || as_text(bytes).starts_with("PK\5\6");
}

NpzFile::NpzFile(std::span<const std::byte> bytes) : archive_(bytes) {
  for (const std::string& name : archive_.names()) {
    if (name.ends_with(kExtension)) names_.emplace_back(name, 0, name.size() - kExtension.size());
  }
  if (names_.empty()) {
    fail(ErrorCode::invalid_input, "the zip archive holds no array; write one with numpy.savez");
  }
}

bool NpzFile::contains(std::string_view name) const {
  return std::ranges::find(names_, name) != names_.end();
}

Tensor NpzFile::read(std::string_view name, size_t limit) const {
  if (name.empty() && size() > 1) {
    fail(ErrorCode::invalid_input, "name one of its arrays: {}", list_arrays());
  }
  if (!name.empty() && !contains(name)) {
    fail(ErrorCode::invalid_input, "it has no array named {}, only {}", quote(name), list_arrays());
  }
  const std::string member = fmt::format("{}{}", name.empty() ? names_.front() : name, kExtension);
  return decode_npy(archive_.read(member, limit));
}

std::string NpzFile::list_arrays() const {
  std::string list;
  for (size_t i = 0; i < std::min(size(), kNamesInMessages); ++i) {
    list += (i == 0 ? "" : ", ") + quote(names_[i]);
  }
  return size() > kNamesInMessages ? list + ", ..." : list;
}

Tensor read_array(const std::filesystem::path& path, std::string_view name) {
  return read_file(path, [name](std::span<const std::byte> bytes) {
    if (is_npz(bytes)) return NpzFile(bytes).read(name, kMaxUnzippedBytes);
    refuse_foreign_file(bytes);
    if (!name.empty()) fail(ErrorCode::invalid_input, "only a .npz file has named arrays");
    return decode_npy(bytes);
  });
}

}  // namespace ferrule::processing
