#include "formats/onnx/ort_file.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/ort_generated.h"
#include "formats/protobuf.h"
#include "graph/calls.h"
#include "tensor/parse.h"

namespace ferrule::onnx {
namespace {

/// The versions that ONNX Runtime itself reads, from its release 1.13 on.
constexpr int kOldestOrtVersion = 5;
constexpr int kNewestOrtVersion = 6;

std::string_view text_of(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view() : text->string_view();
}

template <typename T, typename Visit>
void for_each_entry(const flatbuffers::Vector<T>* list, const Visit& visit) {
  if (list != nullptr) std::for_each(list->begin(), list->end(), visit);
}

/// A vector's numbers as they lie in the file, where they need not be aligned.
template <typename T>
std::string_view bytes_of(const flatbuffers::Vector<T>* list) {
  if (list == nullptr) return {};
  return {reinterpret_cast<const char*>(list->Data()), list->size() * sizeof(T)};
}

/// Each method gives one of ONNX's messages, whose field numbers are those of onnx.proto.
class OrtTranslator {
 public:
  OrtTranslator(std::string_view file, bool copies_weights)
      : file_(file),
        copies_weights_(copies_weights),
        budget_((uint64_t{16} << 20) + 32 * uint64_t{file.size()}) {}

  std::string model(const ort::Network& network) {
    std::string out;
    add_number(out, 1, network.format_version());
    add(out, 2, text_of(network.producer()));
    add(out, 4, text_of(network.domain()));
    add_number(out, 5, network.version());
    add(out, 6, text_of(network.description()));
    if (network.body() != nullptr)
      add(out, 7, graph(*network.body(), text_of(network.body_description())));
    for_each_entry(network.imports(), [&](const ort::Import* import) {
      std::string opset = holding(1, text_of(import->domain()));
      add_number(opset, 2, import->version());
      add(out, 8, opset);
    });
    for_each_entry(network.properties(), [&](const ort::Property* property) {
      add(out, 14, entry(text_of(property->key()), text_of(property->value())));
    });
    return out;
  }

 private:
  /// Tables may share their parts, so a small file could otherwise expand without bound.
  void spend(size_t bytes) {
    if (bytes > budget_)
      fail(ErrorCode::invalid_model, "the model file is damaged: its tables share too much");
    budget_ -= bytes;
  }

  void add(std::string& out, uint32_t field, std::string_view bytes) {
    spend(bytes.size() + 2);
    protozero::pbf_writer(out).add_bytes(field, bytes.data(), bytes.size());
  }
  void add_number(std::string& out, uint32_t field, int64_t number) {
    spend(2);
    protozero::pbf_writer(out).add_int64(field, number);
  }
  void add_numbers(std::string& out, uint32_t field, const flatbuffers::Vector<int64_t>* list) {
    for (std::string_view rest = bytes_of(list); !rest.empty();
         rest.remove_prefix(sizeof(int64_t))) {
      int64_t number = 0;
      std::memcpy(&number, rest.data(), sizeof(number));
      add_number(out, field, number);
    }
  }
  void add_texts(std::string& out, uint32_t field,
                 const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* list) {
    for_each_entry(list, [&](const flatbuffers::String* text) { add(out, field, text_of(text)); });
  }
  std::string holding(uint32_t field, std::string_view bytes) {
    std::string out;
    add(out, field, bytes);
    return out;
  }
  std::string entry(std::string_view key, std::string_view value) {
    return holding(1, key) + holding(2, value);
  }

  std::string shape(const ort::Axes& axes) {
    enum : int8_t { kSize = 1, kSymbol = 2 };
    std::string out;
    for_each_entry(axes.entries(), [&](const ort::AxisEntry* listed) {
      std::string dimension;
      const ort::Axis* axis = listed->axis();
      if (axis != nullptr && axis->kind() == kSize) add_number(dimension, 1, axis->size());
      if (axis != nullptr && axis->kind() == kSymbol) add(dimension, 2, text_of(axis->symbol()));
      add(out, 1, dimension);
    });
    return out;
  }

  std::string type(const ort::Type* given) {
    if (given == nullptr) return {};
    if (const ort::SequenceType* sequence = given->kind_as_SequenceType()) {
      return holding(4, holding(1, type(sequence->element())));
    }
    const ort::TensorType* tensor = given->kind_as_TensorType();
    if (tensor == nullptr) return holding(5, {});
    std::string out;
    add_number(out, 1, tensor->element());
    if (tensor->axes() != nullptr) add(out, 2, shape(*tensor->axes()));
    return holding(1, out);
  }

  std::string tensor(const ort::Weight* weight) {
    if (weight == nullptr || weight->external_offset() >= 0) {
      fail(ErrorCode::invalid_model, "the model file is damaged: a weight has no data in it");
    }
    std::string out = holding(8, text_of(weight->name()));
    add_numbers(out, 1, weight->dimensions());
    add_number(out, 2, weight->element());
    add_texts(out, 6, weight->strings());
    const std::string_view bytes = bytes_of(weight->bytes());
    if (copies_weights_ || bytes.empty()) {
      if (weight->element() != kStringType) add(out, 9, bytes);
      return out;
    }
    add(out, 13, entry("offset", std::to_string(bytes.data() - file_.data())));
    add(out, 13, entry("length", std::to_string(bytes.size())));
    add_number(out, 14, 1);
    return out;
  }

  std::string attribute(const ort::Setting& setting) {
    using enum Attribute::Type;
    const auto is = [&](Attribute::Type kind) { return setting.kind() == static_cast<int>(kind); };
    std::string out = holding(1, text_of(setting.name()));
    add_number(out, 20, setting.kind());
    if (is(real)) protozero::pbf_writer(out).add_float(2, setting.real());
    if (is(integer)) add_number(out, 3, setting.integer());
    if (is(text)) add(out, 4, text_of(setting.text()));
    if (is(Attribute::Type::tensor)) add(out, 5, this->tensor(setting.tensor()));
    if (setting.graph() != nullptr) add(out, 6, this->graph(*setting.graph(), {}));
    if (is(reals)) add(out, 7, bytes_of(setting.reals()));
    add_numbers(out, 8, setting.integers());
    add_texts(out, 9, setting.texts());
    return out;
  }

  std::string node(const ort::Operator& op) {
    std::string out;
    add_texts(out, 1, op.inputs());
    add_texts(out, 2, op.outputs());
    add(out, 3, text_of(op.name()));
    add(out, 4, text_of(op.type()));
    for_each_entry(op.settings(),
                   [&](const ort::Setting* setting) { add(out, 5, attribute(*setting)); });
    add(out, 7, text_of(op.domain()));
    return out;
  }

  std::string graph(const ort::Body& body, std::string_view description) {
    std::string out = holding(2, "main");
    add(out, 10, description);
    for_each_entry(body.operators(), [&](const ort::Operator* op) { add(out, 1, node(*op)); });
    for_each_entry(body.weights(), [&](const ort::Weight* weight) { add(out, 5, tensor(weight)); });
    for_each_entry(body.sparse_weights(), [&](const ort::SparseWeight* weight) {
      std::string sparse = entry(tensor(weight->values()), tensor(weight->indices()));
      add_numbers(sparse, 3, weight->dimensions());
      add(out, 15, sparse);
    });
    std::map<std::string_view, std::string> types;
    for_each_entry(body.values(), [&](const ort::Value* value) {
      const std::string_view name = text_of(value->name());
      add(out, 13, entry(name, types[name] = type(value->type())));
    });
    for (const auto& [field, names] :
         {std::pair(11U, body.inputs()), std::pair(12U, body.outputs())}) {
      for (flatbuffers::uoffset_t i = 0; names != nullptr && i < names->size(); ++i) {
        const std::string_view name = text_of(names->Get(i));
        add(out, field, entry(name, types[name]));
      }
    }
    return out;
  }

  std::string_view file_;
  bool copies_weights_;
  uint64_t budget_;
};

const ort::File& verified(std::span<const std::byte> bytes) {
  // A level of subgraphs is a body, an operator and a setting.
  constexpr flatbuffers::uoffset_t kMaxDepth = 3 * kMaxNesting + 16;
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, kMaxDepth,
                                 static_cast<flatbuffers::uoffset_t>(size / 4));
  if (!ort::VerifyFileBuffer(verifier) || ort::GetFile(bytes.data())->network() == nullptr) {
    fail(ErrorCode::invalid_model,
         "the model file is truncated or damaged: its tables do not fit its {} bytes; download it "
         "again",
         bytes.size());
  }
  return *ort::GetFile(bytes.data());
}

}  // namespace

bool is_ort_file(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= 8 && ort::FileBufferHasIdentifier(bytes.data());
}

std::shared_ptr<const FileBytes> ort_to_onnx(const FileBytes& file, bool copies_weights) {
  const ort::File& root = verified(file.bytes());
  const int version = parse_number<int>(text_of(root.version())).value_or(0);
  if (version < kOldestOrtVersion || version > kNewestOrtVersion) {
    fail(ErrorCode::unsupported,
         "the .ort file has the format version {}, and Ferrule reads {} and {}; use the .onnx file "
         "that it was made from",
         quote(text_of(root.version())), kOldestOrtVersion, kNewestOrtVersion);
  }
  const std::string model =
      OrtTranslator(protobuf::as_text(file.bytes()), copies_weights).model(*root.network());
  return FileBytes::copy(std::as_bytes(std::span(model)));
}

}  // namespace ferrule::onnx
