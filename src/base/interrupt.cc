#include "base/interrupt.h"

#include <utility>

namespace ferrule {
namespace {

thread_local InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope() noexcept : outer_(std::exchange(innermost, this)) {}
InterruptScope::~InterruptScope() { innermost = outer_; }

void check_interrupt() {
  if (innermost != nullptr) innermost->check();
}

}  // namespace ferrule
