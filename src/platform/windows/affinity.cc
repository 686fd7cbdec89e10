// Windows places threads on big and little cores itself, so none is ever moved here.
#include "platform/processor.h"
#include "platform/windows/system.h"

namespace ferrule::platform {

Affinity Affinity::of_main_thread() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  std::vector<int> processors;
  for (int processor = 0; allowed != 0; ++processor, allowed >>= 1) {
    if ((allowed & 1) != 0) processors.push_back(processor);
  }
  return Affinity(std::move(processors));
}

Affinity Affinity::of_this_thread() { return of_main_thread(); }

void Affinity::apply_to(std::thread& /*thread*/) const noexcept {}

}  // namespace ferrule::platform
