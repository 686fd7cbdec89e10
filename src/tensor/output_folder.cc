#include "tensor/output_folder.h"

#include <regex>
#include <system_error>

#include "base/fail.h"
#include "tensor/npy.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

fs::path unused_backup_name(const fs::path& file) {
  for (int number = 1;; ++number) {
    fs::path name = fmt::format("{}.~{}~", file.string(), number);
    if (!fs::exists(fs::symlink_status(name))) return name;
  }
}

/// Does every move or, if one fails, takes back those before it.
void move_all(std::span<const OutputFolder::Renamed> moves) {
  for (size_t done = 0; done < moves.size(); ++done) {
    std::error_code error;
    fs::rename(moves[done].from, moves[done].to, error);
    if (!error) continue;
    std::error_code ignored;
    while (done-- > 0) fs::rename(moves[done].to, moves[done].from, ignored);
    throw fs::filesystem_error("rename", error);
  }
}

[[noreturn]] void fail_on_folder(const char* action, const fs::path& folder,
                                 const fs::filesystem_error& error) {
  fail(ErrorCode::io, "cannot {} the folder {}: {}", action, quote(folder.string()),
       error.code().message());
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, const char* reserved)
    : path_(std::move(path)), reserved_(reserved) {
  try {
    fs::create_directories(path_);
  } catch (const fs::filesystem_error& error) {
    fail_on_folder("create", path_, error);
  }
  try {
    drafts_.emplace(path_);
  } catch (const fs::filesystem_error& error) {
    fail_on_folder("write to", path_, error);
  }
}

void OutputFolder::add(const std::string& name, const Tensor& tensor) {
  const std::string header = npy_header(tensor.info());
  add(name, {std::as_bytes(std::span(header)), tensor.bytes()});
}

void OutputFolder::add(const std::string& name,
                       std::initializer_list<std::span<const std::byte>> parts) {
  try {
    platform::replace_file(*drafts_ / name, parts);
  } catch (const platform::FileError& error) {
    fail(ErrorCode::io, "cannot write {}: {}", quote((path_ / name).string()), error.what());
  }
  added_.insert(name);
}

std::vector<fs::path> OutputFolder::reserved_files() const {
  const std::regex reserved(reserved_);
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    const std::string name = file.filename().string();
    if (added_.contains(name) || std::regex_match(name, reserved)) files.push_back(file);
  }
  return files;
}

std::vector<OutputFolder::Renamed> OutputFolder::commit() {
  try {
    // All the old files leave before a new one arrives, so that even a process that is killed here
    // leaves no mixture of two results.
    std::vector<Renamed> moves;
    std::vector<Renamed> kept;
    for (const fs::path& file : reserved_files()) {
      if (is_own_npy(file)) {
        moves.push_back({file, *drafts_ / ("old-" + file.filename().string())});
      } else {
        moves.push_back(kept.emplace_back(Renamed{file, unused_backup_name(file)}));
      }
    }
    for (const std::string& name : added_) moves.push_back({*drafts_ / name, path_ / name});
    move_all(moves);
    return kept;
  } catch (const fs::filesystem_error& error) {
    fail_on_folder("write to", path_, error);
  }
}

}  // namespace ferrule
