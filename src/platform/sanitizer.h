// Whether this build has a sanitizer.
#pragma once

namespace ferrule::platform {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kChecksEachRead = true;
#elif defined(__has_feature)
// NOLINTBEGIN(misc-redundant-expression): both are 0 in a plain build.
inline constexpr bool kChecksEachRead =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
// NOLINTEND(misc-redundant-expression)
#else
inline constexpr bool kChecksEachRead = false;
#endif

}  // namespace ferrule::platform
