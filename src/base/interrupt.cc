#include "base/interrupt.h"

#include <utility>

namespace ferrule {
namespace {

thread_local InterruptHandler* innermost = nullptr;

}  // namespace

InterruptHandler::InterruptHandler() noexcept : outer_(std::exchange(innermost, this)) {}
InterruptHandler::~InterruptHandler() { innermost = outer_; }

void check_interrupt() {
  if (innermost != nullptr) innermost->check();
}

}  // namespace ferrule
