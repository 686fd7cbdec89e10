#include "data/codecs/zip.h"

#include <zip.h>

#include <algorithm>

#include "base/fail.h"

namespace ferrule::processing {
namespace {

constexpr size_t kFirstReadBytes = size_t{1} << 20;

zip_t* open_archive(std::span<const std::byte> bytes) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* archive = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &error);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  fail(ErrorCode::invalid_input, "the zip archive is cut short or damaged ({})", cause);
}

[[noreturn]] void refuse_member(const std::string& name, std::string_view cause) {
  fail(ErrorCode::invalid_input, "cannot unzip {}: {}", quote(name), cause);
}

}  // namespace

ZipArchive::ZipArchive(std::span<const std::byte> bytes)
    : archive_(open_archive(bytes), zip_discard) {}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const char* name = zip_get_name(archive_.get(), static_cast<zip_uint64_t>(i), 0);
    if (name != nullptr) names.emplace_back(name);
  }
  return names;
}

std::vector<std::byte> ZipArchive::read(const std::string& name, size_t limit) const {
  zip_stat_t stated;
  if (zip_stat(archive_.get(), name.c_str(), 0, &stated) != 0) {
    refuse_member(name, zip_strerror(archive_.get()));
  }
  if (stated.size > limit) {
    fail(ErrorCode::over_limit, "{} unzips to {} bytes, which is over the limit of {}", quote(name),
         stated.size, limit);
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), stated.index, 0), zip_fclose);
  if (!file) refuse_member(name, zip_strerror(archive_.get()));

  // The stated size may be false, so memory grows with the data actually read. Asking for one byte
  // more than the stated size reaches the end, where the checksum is compared.
  std::vector<std::byte> content;
  size_t filled = 0;
  while (filled <= stated.size) {
    content.resize(std::min<size_t>(std::max(2 * filled, kFirstReadBytes), stated.size + 1));
    const zip_int64_t count = zip_fread(file.get(), &content[filled], content.size() - filled);
    if (count < 0) refuse_member(name, zip_file_strerror(file.get()));
    if (count == 0) break;
    filled += static_cast<size_t>(count);
  }
  if (filled != stated.size) refuse_member(name, "its size is not the one that the archive states");
  content.resize(filled);
  return content;
}

}  // namespace ferrule::processing
