#include "data/metadata/tflite.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/file.h"
#include "data/codecs/zip.h"
#include "data/labels.h"
#include "data/metadata_generated.h"
#include "data/read_file.h"
#include "data/values.h"
#include "formats/tflite/reader.h"

namespace ferrule::processing {
namespace {

using tflite::size_of;

constexpr std::string_view kBufferName = "TFLITE_METADATA";
constexpr size_t kMaxMetadataBytes = size_t{256} << 20;
constexpr size_t kMaxLabelFiles = 1000;
/// No real locale name is nearly this long. The limit bounds the work when many files share one
/// long string.
constexpr size_t kMaxLocaleBytes = 64;

enum class Side : uint8_t { input, output };

std::string_view view(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view() : std::string_view(text->c_str(), text->size());
}

/// A verified and aligned copy of the metadata; null if there is none.
std::shared_ptr<const FileBytes> find_buffer(const tflite::Reader& reader) {
  const auto* entries = reader.model().metadata();
  for (uint32_t i = 0; i < size_of(entries); ++i) {
    if (view(entries->Get(i)->name()) != kBufferName) continue;
    const uint32_t index = entries->Get(i)->buffer();
    if (index >= size_of(reader.model().buffers())) refuse_metadata("its buffer is missing");
    if (reader.buffer(index).size() > kMaxMetadataBytes) refuse_metadata("it is over 256 MiB");
    auto copy = FileBytes::copy(reader.buffer(index));
    const std::span<const std::byte> bytes = copy->bytes();
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (!fb::VerifyRootBuffer(verifier))
      refuse_metadata("it is not a whole FlatBuffer of the kind M001");
    return copy;
  }
  return nullptr;
}

/// What the metadata says about a tensor; null if nothing. The pointer owns the bytes under it.
std::shared_ptr<const fb::Port> find_port(const std::shared_ptr<const FileBytes>& file,
                                          size_t graph, Side side, const TensorSpec& tensor) {
  if (!file) return nullptr;
  const tflite::Reader reader(file);
  const std::shared_ptr<const FileBytes> buffer = find_buffer(reader);
  if (!buffer) return nullptr;
  const auto* described = fb::GetRoot(buffer->bytes().data())->graphs();
  if (graph >= std::min(size_of(described), size_of(reader.model().graphs()))) return nullptr;

  const bool is_input = side == Side::input;
  const tflite::fb::Graph& stored = *reader.model().graphs()->Get(graph);
  const auto* ids = is_input ? stored.inputs() : stored.outputs();
  const auto* ports = is_input ? described->Get(graph)->inputs() : described->Get(graph)->outputs();
  if (size_of(ports) == 0) return nullptr;
  if (ports->size() != size_of(ids)) {
    refuse_metadata(fmt::format("it describes {} {}, and the model has {}", ports->size(),
                                is_input ? "inputs" : "outputs", size_of(ids)));
  }
  for (uint32_t i = 0; i < ports->size(); ++i) {
    if (ids->Get(i) == tensor.id) return {buffer, ports->Get(i)};
  }
  return nullptr;
}

/// Equal numbers for all channels become one, so that they suit a grey image too.
std::vector<double> per_channel(const flatbuffers::Vector<float>* stored) {
  if (size_of(stored) == 0) refuse_metadata("its normalisation lacks a mean or a deviation");
  std::vector<double> numbers(stored->begin(), stored->end());
  if (std::ranges::count(numbers, numbers.front()) == std::ssize(numbers)) numbers.resize(1);
  return numbers;
}

/// "pt-br" for "pt_BR".
std::string plain_locale(std::string_view locale) {
  std::string plain(locale.substr(0, kMaxLocaleBytes));
  for (char& c : plain) {
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return plain;
}

std::string language_of(const std::string& locale) { return locale.substr(0, locale.find('-')); }

/// The file in that locale, or else the first in its language.
const fb::File& choose_file(std::span<const fb::File* const> files, std::string_view locale) {
  if (locale.empty()) return *files.front();
  const std::string wanted = plain_locale(locale);
  const fb::File* same_language = nullptr;
  std::string choices;
  for (const fb::File* file : files) {
    const std::string own = plain_locale(view(file->locale()));
    if (own == wanted) return *file;
    if (same_language == nullptr && language_of(own) == language_of(wanted)) same_language = file;
    if (!own.empty()) choices += (choices.empty() ? "" : ", ") + quote(own);
  }
  if (same_language != nullptr) return *same_language;
  fail(ErrorCode::invalid_argument, "the model has no labels in {}: {}", quote(locale),
       choices.empty() ? "its labels state no locale" : "it has " + choices);
}

}  // namespace

std::optional<Normalization> TfliteMetadata::normalization(const TensorSpec& input) const {
  const auto port = find_port(file_, graph_, Side::input, input);
  for (uint32_t i = 0; port && i < size_of(port->steps()); ++i) {
    const fb::Scaling* scaling = port->steps()->Get(i)->action_as_Scaling();
    if (scaling == nullptr) continue;
    Normalization found{per_channel(scaling->mean()), per_channel(scaling->stddev())};
    try {
      check_normalization(found, std::max(std::ssize(found.mean), std::ssize(found.stddev)));
    } catch (const Error& error) {
      refuse_metadata(error.what());
    }
    return found;
  }
  return std::nullopt;
}

uint32_t TfliteMetadata::sample_rate(const TensorSpec& input) const {
  const auto port = find_port(file_, graph_, Side::input, input);
  if (!port || port->content() == nullptr) return 0;
  const fb::Sound* sound = port->content()->medium_as_Sound();
  return sound == nullptr ? 0 : sound->sample_rate();
}

Labels TfliteMetadata::labels(const TensorSpec& output, std::string_view locale) const {
  const auto port = find_port(file_, graph_, Side::output, output);
  std::vector<const fb::File*> files;
  for (uint32_t i = 0; port && i < size_of(port->files()) && files.size() < kMaxLabelFiles; ++i) {
    const fb::File* file = port->files()->Get(i);
    if (file->kind() == fb::FileKind::axis_labels || file->kind() == fb::FileKind::value_labels) {
      files.push_back(file);
    }
  }
  if (files.empty()) return {};
  const fb::File& chosen = choose_file(files, locale);
  const std::string name(view(chosen.name()));
  try {
    const auto text = ZipArchive(file_->bytes()).read(name, kMaxLabelFileBytes);
    Labels labels = parse_labels(as_text(text));
    labels.name_values = chosen.kind() == fb::FileKind::value_labels;
    return labels;
  } catch (const Error& error) {
    refuse_metadata(fmt::format("its labels, {}, cannot be read from the end of the file: {}",
                                quote(name), error.what()));
  }
}

}  // namespace ferrule::processing
