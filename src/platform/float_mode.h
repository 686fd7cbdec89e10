// How a thread's floating-point unit rounds, and whether it takes subnormal numbers for zero.
#pragma once

#include <cstdint>

namespace ferrule::platform {

class FloatMode {
 public:
  static FloatMode of_this_thread() noexcept {
#if defined(__x86_64__)
    constexpr uint32_t kStatusFlags = 0x3F;
    return FloatMode(__builtin_ia32_stmxcsr() & ~kStatusFlags);
#elif defined(__aarch64__)
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return FloatMode(bits);
#elif defined(__ARM_FP)
    constexpr uint32_t kStatusFlags = 0xF800'009F;
    uint32_t bits = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(bits));
    return FloatMode(bits & ~kStatusFlags);
#else
    return FloatMode(0);
#endif
  }

  /// The same, with subnormal operands and results as zero. Many processors take a hundred times
  /// longer to multiply one.
  FloatMode flushing_subnormals() const noexcept { return FloatMode(bits_ | kFlushBits); }

  void apply() const noexcept {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits_));
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(bits_) : "memory");
#elif defined(__ARM_FP)
    asm volatile("vmsr fpscr, %0" : : "r"(static_cast<uint32_t>(bits_)) : "memory");
#endif
  }

  friend bool operator==(FloatMode, FloatMode) = default;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;
#else
  static constexpr uint64_t kFlushBits = 1 << 24;
#endif

  explicit FloatMode(uint64_t bits) noexcept : bits_(bits) {}

  uint64_t bits_;
};

/// Gives this thread a mode until the end of the scope.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode, FloatMode current = FloatMode::of_this_thread()) noexcept
      : before_(current), changes_(mode != current) {
    if (changes_) mode.apply();
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() {
    if (changes_) before_.apply();
  }

 private:
  FloatMode before_;
  bool changes_;
};

}  // namespace ferrule::platform
