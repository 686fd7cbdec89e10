#pragma once

#include <gmock/gmock.h>

#include <string>

#include "ferrule/error.h"

namespace ferrule::testing {

/// Matches a function that throws an Error with `code` and with each of `texts` in its message.
template <typename... Texts>
auto fails_with(ErrorCode code, const Texts&... texts) {
  using namespace ::testing;
  return Throws<Error>(
      AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(texts))...));
}

inline auto blames_operator(int op) {
  return ::testing::Throws<Error>(::testing::Property(&Error::op, op));
}

}  // namespace ferrule::testing
