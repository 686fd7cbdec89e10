#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "ferrule/error.h"

namespace ferrule {

/// Succeeds when `action` throws an Error whose message holds `words`.
template <typename Action>
::testing::AssertionResult refuses(const Action& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find(words) != std::string::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the message is: " << message;
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ferrule

#define EXPECT_REFUSED(expression, words) \
  EXPECT_TRUE(::ferrule::refuses([&] { static_cast<void>(expression); }, words))
