#include "support/failing_allocation.h"

#include <new>

namespace ferrule::testing {
namespace {

thread_local FailingAllocation* active = nullptr;

bool is_refused() noexcept { return active != nullptr && active->refuses(); }

}  // namespace

FailingAllocation::FailingAllocation(size_t number) noexcept : number_(number) { active = this; }
FailingAllocation::~FailingAllocation() { active = nullptr; }

// _Znwm is operator new.
extern "C" {
void* __real_calloc(size_t count, size_t size);
void* __real__Znwm(size_t size);

void* __wrap_calloc(size_t count, size_t size) {
  return is_refused() ? nullptr : __real_calloc(count, size);
}

void* __wrap__Znwm(size_t size) {
  if (is_refused()) throw std::bad_alloc();
  return __real__Znwm(size);
}
}

}  // namespace ferrule::testing
