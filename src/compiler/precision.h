#pragma once

#include <string_view>

#include "base/fail.h"
#include "ferrule/model.h"

namespace ferrule {

/// Parses "fp32" or "fp16", as the front ends spell a Precision.
inline Precision parse_precision(std::string_view text) {
  if (text == "fp16") return Precision::fp16;
  if (text != "fp32") fail(ErrorCode::invalid_argument, "{} is not fp32 or fp16", quote(text));
  return Precision::fp32;
}

}  // namespace ferrule
