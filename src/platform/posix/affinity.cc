// Only Linux ties threads to processors. Elsewhere an Affinity is empty.
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "platform/processor.h"

namespace ferrule::platform {

#if defined(__linux__)
namespace {

Affinity affinity_of(pid_t thread) {
  std::vector<int> processors;
  cpu_set_t mask;
  if (sched_getaffinity(thread, sizeof(mask), &mask) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &mask)) processors.push_back(processor);
    }
  }
  return Affinity(std::move(processors));
}

}  // namespace

Affinity Affinity::of_this_thread() { return affinity_of(0); }
Affinity Affinity::of_main_thread() { return affinity_of(getpid()); }

void Affinity::apply_to(std::thread& thread) const noexcept {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int processor : processors_) CPU_SET(processor, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof(mask), &mask);
}
#else
Affinity Affinity::of_this_thread() { return Affinity({}); }
Affinity Affinity::of_main_thread() { return Affinity({}); }
void Affinity::apply_to(std::thread& /*thread*/) const noexcept {}
#endif

}  // namespace ferrule::platform
