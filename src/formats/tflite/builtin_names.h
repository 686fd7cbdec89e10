#pragma once

#include <cstdint>
#include <string_view>

namespace ferrule::tflite {

/// The name of a builtin operator code, such as "CONV_2D"; empty for a code that is not known.
std::string_view builtin_name(int32_t code) noexcept;

}  // namespace ferrule::tflite
