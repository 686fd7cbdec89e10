#include "data/unicode.h"

#include <utf8proc.h>

#include <cctype>
#include <cstdlib>
#include <memory>
#include <new>

namespace ferrule::processing {
namespace {

const utf8proc_uint8_t* code_units(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

std::string map_unicode(std::string_view text, int options, utf8proc_custom_func replace) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map_custom(code_units(text), std::ssize(text), &mapped,
                          static_cast<utf8proc_option_t>(options), replace, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  if (length < 0) return std::string(text);
  return {reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)};
}

/// Turns spaces and punctuation into a character that UTF8PROC_IGNORE drops.
utf8proc_int32_t hide_punctuation(utf8proc_int32_t character, void* /*context*/) {
  constexpr utf8proc_int32_t kZeroWidthSpace = 0x200B;
  const char kind = utf8proc_category_string(character)[0];
  // The signs tell apart names such as "A+" and "A", or "C#" and "C++".
  const bool is_kept = character < 0x80
                           ? std::isalnum(character) != 0 || character == '+' || character == '#'
                           : kind != 'P' && kind != 'Z';
  return is_kept ? character : kZeroWidthSpace;
}

}  // namespace

size_t valid_utf8_length(std::string_view text) {
  size_t valid = 0;
  while (valid < text.size()) {
    utf8proc_int32_t character = 0;
    const std::string_view rest = text.substr(valid);
    const utf8proc_ssize_t length =
        utf8proc_iterate(code_units(rest), std::ssize(rest), &character);
    if (length < 0) break;
    valid += static_cast<size_t>(length);
  }
  return valid;
}

std::string compose(std::string_view text) { return map_unicode(text, UTF8PROC_COMPOSE, nullptr); }

std::string fold_name(std::string_view text) {
  return map_unicode(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE,
                     hide_punctuation);
}

}  // namespace ferrule::processing
