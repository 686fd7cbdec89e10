#include "formats/paddle/parameters.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/file.h"
#include "formats/paddle/files.h"
#include "formats/protobuf.h"
#include "tensor/convert.h"

namespace ferrule::paddle {
namespace {

std::string describe(const TensorType& type) {
  std::string dimensions;
  for (const int64_t dimension : type.dimensions) {
    if (dimensions.size() < 100)
      dimensions += fmt::format("{}{}", dimensions.empty() ? "" : ", ", dimension);
  }
  return fmt::format("{}[{}]", type.element->name, dimensions);
}

bool fits(const TensorType& stored, const TensorType& declared) {
  if (stored.element != declared.element) return false;
  // Paddle 2.5 brought scalars, which were lists of one before.
  if (stored.dimensions.size() + declared.dimensions.size() == 1) {
    return (stored.dimensions.empty() ? declared : stored).dimensions[0] == 1;
  }
  return std::ranges::equal(stored.dimensions, declared.dimensions,
                            [](int64_t real, int64_t given) { return given < 0 || real == given; });
}

}  // namespace

/// A file is tensors end to end, without names. Each has a version, the offsets of its sequences
/// (which inference has no use for), another version, its type, and its elements.
class Parameters::Reader {
 public:
  explicit Reader(std::shared_ptr<const FileBytes> file)
      : file_(std::move(file)), rest_(protobuf::as_text(file_->bytes())) {
    if (rest_.starts_with("version https://git-lfs")) {
      refuse("is a Git LFS pointer; fetch it with `git lfs pull`");
    }
  }

  std::shared_ptr<Record> read(const std::string& name) {
    name_ = name;
    expect(take<uint32_t>() == 0);
    for (auto levels = take<uint64_t>(); levels > 0; --levels) take_bytes(take<uint64_t>());
    expect(take<uint32_t>() == 0);
    TensorType type = read_type(take_bytes(take<uint32_t>()));
    std::optional<uint64_t> size = type.element->size;
    for (const int64_t dimension : type.dimensions) {
      size = checked_multiply(*size, static_cast<uint64_t>(dimension));
      expect(dimension >= 0 && size.has_value());
    }
    return std::make_shared<Record>(Record{std::move(type), file_, take_bytes(*size), nullptr});
  }

  void expect_end() const {
    if (rest_.empty()) return;
    refuse(fmt::format("has {} bytes more than the model's parameters; it belongs to another model",
                       rest_.size()));
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    fail(ErrorCode::invalid_model, "the parameter file {} {}",
         quote(file_->path().filename().string()), problem);
  }

  void expect(bool holds) const {
    if (holds) return;
    refuse(fmt::format("is damaged at {}, or is not one that Paddle saved for inference",
                       quote(name_)));
  }

  TensorType read_type(std::string_view message) const {
    TensorType type;
    try {
      type = read_tensor_type(message);
    } catch (const Error&) {
      expect(false);  // That error would blame the program's file.
    }
    expect(type.element != nullptr);
    return type;
  }

  std::string_view take_bytes(uint64_t count) {
    if (count > rest_.size()) {
      refuse(fmt::format("ends before {} does: it is truncated, or belongs to another model",
                         quote(name_)));
    }
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  template <typename T>
  T take() {
    T value = 0;
    const std::string_view bytes = take_bytes(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::shared_ptr<const FileBytes> file_;
  std::string_view rest_;
  std::string_view name_;
};

Parameters::Parameters(const Description& program, const std::filesystem::path& path) {
  list_names(program);
  if (records_.empty()) return;
  if (path.empty()) {
    fail(ErrorCode::invalid_argument,
         "a Paddle model keeps its parameters in other files, so it cannot be loaded from bytes; "
         "give the path of its file or folder");
  }
  if (const auto combined = find_combined_parameters(path)) {
    read_combined(FileBytes::map(*combined));
  } else {
    read_separate(path);
  }
}

Parameters::Parameters(const Description& program,
                       const std::shared_ptr<const FileBytes>& combined) {
  list_names(program);
  read_combined(combined);
}

void Parameters::list_names(const Description& program) {
  for (const Variable& variable : program.variables) {
    if (variable.stored) records_.try_emplace(variable.name);
  }
}

void Parameters::read_combined(const std::shared_ptr<const FileBytes>& file) {
  Reader reader(files_.emplace_back(file));
  for (auto& [name, record] : records_) record = reader.read(name);
  reader.expect_end();
  file_bytes_ = file->bytes().size();
}

void Parameters::read_separate(const std::filesystem::path& path) {
  // Many names can lead to one file, which must not be copied for each.
  std::map<std::filesystem::path, std::shared_ptr<Record>> by_file;
  for (auto& [name, record] : records_) {
    const auto [entry, added] = by_file.try_emplace(find_parameter(path, name));
    if (added) {
      Reader reader(files_.emplace_back(FileBytes::map(entry->first)));
      entry->second = reader.read(name);
      reader.expect_end();
      file_bytes_ += entry->second->bytes.size();
    }
    record = entry->second;
  }
}

ConstantValue Parameters::value_of(const Variable& variable) {
  Record& record = *records_.at(variable.name);
  if (!fits(record.type, variable.type)) {
    fail(ErrorCode::invalid_model,
         "the parameter {} is {} in the model and {} in {}, which belongs to another model",
         quote(variable.name), describe(variable.type), describe(record.type),
         quote(record.file->path().filename().string()));
  }
  if (record.value) return record.value;
  const DType dtype = *record.type.element->dtype;
  // Any byte but 0 is true in a file, while a C++ bool must be 0 or 1.
  const TensorInfo info{dtype == DType::boolean ? DType::uint8 : dtype,
                        Shape(record.type.dimensions)};
  const auto bytes = std::as_bytes(std::span(record.bytes));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % dtype_size(dtype) != 0) {
    return record.value = ConstantValue::in_file(info, bytes, record.file);
  }
  const Tensor value = Tensor::borrow(info, bytes, record.file);
  record.value =
      std::make_shared<const Tensor>(dtype == DType::boolean ? convert(value, dtype) : value);
  return record.value;
}

}  // namespace ferrule::paddle
