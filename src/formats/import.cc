#include "formats/import.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "formats/built.h"
#include "formats/onnx/import.h"
#include "formats/onnx/ort_file.h"
#include "formats/paddle/files.h"
#include "formats/paddle/import.h"
#include "formats/tflite/import.h"

namespace ferrule {
namespace {

using namespace std::string_view_literals;

/// A kind of file that people pass in place of a model, known by how it starts.
struct ForeignFormat {
  std::string_view prefix;
  std::string_view explanation;
};

constexpr std::array kForeignFormats = {
    ForeignFormat{"version https://git-lfs"sv, "a Git LFS pointer; fetch it with `git lfs pull`"},
    ForeignFormat{"PK\x03\x04"sv,
                  "a zip archive; unpack it if it holds one, or convert the model in it"},
    ForeignFormat{"\x1F\x8B"sv, "a gzip archive; unpack it first"},
    ForeignFormat{"\x89HDF"sv, "an HDF5 file, as Keras writes; convert it first"},
    ForeignFormat{
        "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv,
        "the parameters of a Paddle model, or a file of zeros; name the program beside it"},
    ForeignFormat{"<"sv, "an HTML or XML page; download the file itself, not the page about it"},
};

[[noreturn]] void refuse_foreign(std::string_view text) {
  if (text.empty()) fail(ErrorCode::invalid_model, "the model file is empty; download it again");
  const size_t start = std::min(text.substr(0, 256).find_first_not_of(" \t\r\n"), text.size());
  for (const auto& [prefix, explanation] : kForeignFormats) {
    if (text.size() >= tflite::kHeaderSize && text.substr(start).starts_with(prefix)) {
      fail(ErrorCode::invalid_model,
           "this is not a .tflite model, nor an ONNX or Paddle one: it looks like {}", explanation);
    }
  }
  if (text.size() < tflite::kHeaderSize) {
    fail(ErrorCode::invalid_model,
         "the model file is truncated, or not a model: it has only {} bytes", text.size());
  }
  fail(ErrorCode::invalid_model,
       "this is not a .tflite model, nor an ONNX or Paddle one: it starts with {}",
       quote(text.substr(0, tflite::kHeaderSize)));
}

/// In order of their names, without hidden ones such as the "._" companions that macOS writes.
std::vector<std::filesystem::path> onnx_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (path.extension() == ".onnx" && !path.filename().string().starts_with('.')) {
      files.push_back(path);
    }
  }
  std::ranges::sort(files);
  return files;
}

/// Hugging Face keeps model.onnx in a repository's root or in onnx/, often beside quantized copies.
std::optional<std::filesystem::path> find_onnx_file(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = onnx_files_in(folder);
  if (files.empty()) files = onnx_files_in(folder / "onnx");
  if (files.empty()) return std::nullopt;
  std::string names;
  for (const std::filesystem::path& file : files) {
    if (files.size() == 1 || file.filename() == "model.onnx") return file;
    names += (names.empty() ? "" : ", ") + quote(file.lexically_relative(folder).string());
  }
  fail(ErrorCode::invalid_argument, "{} has several ONNX models; name one of them: {}",
       quote(folder.string()), names);
}

std::filesystem::path find_in_folder(const std::filesystem::path& path) {
  try {
    if constexpr (kReadsPaddle) return paddle::find_program(path);
    fail(ErrorCode::io, "this build does not look for a Paddle model in {}", quote(path.string()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::io) throw;
    if (const auto file = find_onnx_file(path)) return *file;
    fail(ErrorCode::io, "{}. No .onnx file was found there either", error.what());
  }
}

}  // namespace

std::filesystem::path find_model_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return path;
  return std::filesystem::absolute(
      std::filesystem::is_directory(path, ignored) ? find_in_folder(path) : path, ignored);
}

Module import_model(std::shared_ptr<const FileBytes> file, const LoadOptions& options) {
  const std::span<const std::byte> bytes = file->bytes();
  if (tflite::has_identifier(bytes)) return tflite::import_module(std::move(file), options);
  if constexpr (kReadsOnnx) {
    if (onnx::is_ort_file(bytes)) return onnx::import_module(file, options);
  }
  if constexpr (kReadsPaddle) {
    if (paddle::has_identifier(bytes)) return paddle::import_module(std::move(file));
  }
  if constexpr (kReadsOnnx) {
    if (onnx::starts_like_model(bytes)) return onnx::import_module(file, options);
  }
  if constexpr (!kReadsOnnx || !kReadsPaddle) {
    fail(ErrorCode::unsupported, "this build reads only .tflite{} models, and this is not one",
         kReadsOnnx     ? " and ONNX"
         : kReadsPaddle ? " and Paddle"
                        : "");
  }
  refuse_foreign({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace ferrule
