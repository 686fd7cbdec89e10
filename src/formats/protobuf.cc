#include "formats/protobuf.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/fail.h"

namespace ferrule::protobuf {
namespace {

[[noreturn]] void refuse(const char* problem) {
  fail(ErrorCode::invalid_model, "the model file is truncated or damaged: {}; download it again",
       problem);
}

template <typename T>
void append_packed(std::string_view packed, std::vector<T>& values) {
  if (packed.size() % sizeof(T) != 0) refuse("a list ends within a number");
  if (packed.empty()) return;
  const size_t first = values.size();
  values.resize(first + packed.size() / sizeof(T));
  std::memcpy(values.data() + first, packed.data(), packed.size());
}

}  // namespace

void Field::expect(Wire wire) const {
  if (wire_ != wire) refuse("a field is not of its type");
}

int64_t Field::integer() const {
  expect(Wire::varint);
  return static_cast<int64_t>(bits_);
}

float Field::float32() const {
  expect(Wire::fixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(bits_));
}

double Field::float64() const {
  expect(Wire::fixed64);
  return std::bit_cast<double>(bits_);
}

std::string_view Field::bytes() const {
  expect(Wire::delimited);
  return payload_;
}

void Field::append_to(std::vector<int64_t>& values) const {
  if (wire_ != Wire::delimited) return values.push_back(integer());
  const char* end = payload_.data() + payload_.size();
  try {
    for (const char* next = payload_.data(); next != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception&) {
    refuse("a list ends within a number");
  }
}

void Field::append_to(std::vector<float>& values) const {
  wire_ == Wire::delimited ? append_packed(payload_, values) : values.push_back(float32());
}

void Field::append_to(std::vector<double>& values) const {
  wire_ == Wire::delimited ? append_packed(payload_, values) : values.push_back(float64());
}

Fields& Fields::operator++() {
  field_ = {};
  protozero::pbf_reader reader(rest_.data(), rest_.size());
  try {
    if (!reader.next()) return *this;
    field_.number_ = reader.tag();
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      field_.bits_ = reader.get_uint64();
    } else if (reader.wire_type() == protozero::pbf_wire_type::fixed64) {
      field_.wire_ = Field::Wire::fixed64;
      field_.bits_ = reader.get_fixed64();
    } else if (reader.wire_type() == protozero::pbf_wire_type::fixed32) {
      field_.wire_ = Field::Wire::fixed32;
      field_.bits_ = reader.get_fixed32();
    } else {
      const protozero::data_view payload = reader.get_view();
      field_.wire_ = Field::Wire::delimited;
      field_.payload_ = {payload.data(), payload.size()};
    }
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("a field runs past its end");
  } catch (const protozero::exception&) {
    refuse("it holds something that is not a field");
  }
  field_.encoded_ = rest_.substr(0, rest_.size() - reader.length());
  rest_.remove_prefix(field_.encoded_.size());
  return *this;
}

std::string_view last_field(std::string_view message, uint32_t number) {
  std::string_view found;
  for (const Field& field : Fields(message)) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

}  // namespace ferrule::protobuf
