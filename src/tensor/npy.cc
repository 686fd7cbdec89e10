#include "tensor/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/file.h"
#include "tensor/convert.h"
#include "tensor/parse.h"

namespace ferrule {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written in place");

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;
/// NumPy pads the header so that the data start at a multiple of this.
constexpr size_t kDataAlignment = 64;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// "f4": NumPy's code for a type, without the byte order.
std::string type_code(DType dtype) {
  const char kind = visit_dtype(dtype, [dtype]<typename T>(T) {
    if (is_float(dtype)) return 'f';
    if (std::is_same_v<T, bool>) return 'b';
    if (std::is_same_v<T, Complex64>) return 'c';
    return std::is_signed_v<T> ? 'i' : 'u';
  });
  return fmt::format("{}{}", kind, dtype_size(dtype));
}

struct Header {
  TensorInfo info;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Reads the header, a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse_type("records");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = tuple();
      } else {
        refuse_syntax();
      }
    });
    if (!descr || !fortran_order || !shape) refuse_syntax();
    return {{dtype(*descr), *shape}, descr->starts_with('>'), *fortran_order};
  }

 private:
  [[noreturn]] static void refuse_syntax() {
    fail(ErrorCode::invalid_input, "the .npy header is damaged; save the array again");
  }
  [[noreturn]] static void refuse_type(std::string_view what) {
    fail(ErrorCode::invalid_input,
         "the array holds {}, not plain numbers; save it as array.astype(\"float32\")", what);
  }

  static DType dtype(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (int i = 0; i <= static_cast<int>(DType::complex64); ++i) {
      if (type_code(static_cast<DType>(i)) == code) return static_cast<DType>(i);
    }
    refuse_type(code == "O" ? "Python objects" : "elements of type " + quote(descr.substr(0, 20)));
  }

  void skip(std::string_view characters) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(characters), rest_.size()));
  }
  bool accept(std::string_view token) {
    skip(" \t\r\n");
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) refuse_syntax();
  }

  /// Items with commas between them, and perhaps one after the last.
  template <typename ParseItem>
  void parse_items(std::string_view closer, ParseItem parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) refuse_syntax();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape tuple() {
    Index dimensions;
    expect("(");
    parse_items(")", [&] {
      const std::string_view start = rest_;
      skip("0123456789");
      const auto dimension = parse_number<int64_t>(start.substr(0, start.size() - rest_.size()));
      if (!dimension) refuse_syntax();
      dimensions.push_back(*dimension);
      accept("L");  // Python 2 marked long integers.
    });
    return Shape(dimensions);
  }

  std::string_view rest_;
};

/// Removes and returns the first `count` bytes of the header.
std::span<const std::byte> take(std::span<const std::byte>& bytes, size_t count) {
  if (bytes.size() < count) {
    fail(ErrorCode::invalid_input, "the file is cut short inside its .npy header");
  }
  const auto first = bytes.first(count);
  bytes = bytes.subspan(count);
  return first;
}

Header take_header(std::span<const std::byte>& bytes) {
  if (!is_npy(bytes)) fail(ErrorCode::invalid_input, "not a .npy file; write one with numpy.save");
  take(bytes, kMagic.size());
  const int major = std::to_integer<int>(take(bytes, kVersionBytes)[0]);
  if (major < 1 || major > 3) {
    fail(ErrorCode::invalid_input, ".npy version {} is not one of the known 1, 2 and 3", major);
  }
  const auto length_field = take(bytes, major == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(as_text(take(bytes, length))).parse();
}

Tensor from_column_major(const TensorInfo& info, std::span<const std::byte> data) {
  const size_t size = dtype_size(info.dtype);
  Tensor tensor(info);
  std::byte* target = tensor.mutable_bytes().data();
  for (const Index& index : info.shape.indices()) {
    int64_t position = 0;
    for (int axis = index.rank() - 1; axis >= 0; --axis) {
      position = position * info.shape[axis] + index[axis];
    }
    target = std::copy_n(data.data() + static_cast<size_t>(position) * size, size, target);
  }
  return tensor;
}

}  // namespace

bool is_npy(std::span<const std::byte> bytes) noexcept {
  return as_text(bytes).starts_with(kMagic);
}

Tensor decode_npy(std::span<const std::byte> bytes) {
  const auto [info, big_endian, fortran_order] = take_header(bytes);
  if (bytes.size() != info.byte_size()) {
    fail(ErrorCode::invalid_input, "the file {}: {} takes {} bytes, and {} follow the header",
         bytes.size() < info.byte_size() ? "is cut short" : "holds more than one array",
         to_string(info), info.byte_size(), bytes.size());
  }
  Tensor tensor = fortran_order ? from_column_major(info, bytes) : Tensor::from_bytes(info, bytes);
  if (big_endian) swap_byte_order(info.dtype, tensor.mutable_bytes());
  if (info.dtype == DType::boolean) return convert(tensor, DType::boolean);  // To only 0 and 1.
  return tensor;
}

Tensor read_npy(const std::filesystem::path& path) {
  const auto file = FileBytes::map(path);
  try {
    return decode_npy(file->bytes());
  } catch (const Error& error) {
    fail(ErrorCode::invalid_input, "cannot read {}: {}", quote(path.string()), error.what());
  }
}

std::string npy_header(const TensorInfo& info) {
  // NumPy puts no space before the shape's closing bracket. is_own_npy() relies on this one.
  std::string dimensions = info.shape.rank() == 0 ? " " : "";
  for (const int64_t dimension : info.shape) dimensions += fmt::format("{}, ", dimension);
  const std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  dtype_size(info.dtype) == 1 ? '|' : '<', type_code(info.dtype), dimensions);
  const size_t prefix = kMagic.size() + kVersionBytes + sizeof(uint16_t);
  const size_t length = round_up(prefix + dictionary.size() + 1, kDataAlignment) - prefix;

  std::string header(kMagic);
  header += {1, 0, static_cast<char>(length & 0xFF), static_cast<char>(length >> 8)};
  header += fmt::format("{:<{}}\n", dictionary, length - 1);
  return header;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const std::string header = npy_header(tensor.info());
  write_file_atomically(path, {std::as_bytes(std::span(header)), tensor.bytes()});
}

bool is_own_npy(const std::filesystem::path& path) {
  if (std::filesystem::is_symlink(path)) return false;
  try {
    const auto file = FileBytes::map(path);
    std::span<const std::byte> rest = file->bytes();
    return as_text(file->bytes()).starts_with(npy_header(take_header(rest).info));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ferrule
