// Ferrule's side of the protocol in benchmarks/worker.py: stays loaded between its turns, as the
// peers do, so that turns can be short.
//
// Usage: ferrule_worker MODEL THREADS ISA INPUT.npy...
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "ferrule/execution.h"
#include "tensor/npy.h"

namespace {

using Clock = std::chrono::steady_clock;

double median_ms(ferrule::Execution& execution, double seconds) {
  execution.run();  // Refills the caches after another runtime's turn.
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  do {
    const Clock::time_point start = Clock::now();
    execution.run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  } while (Clock::now() < deadline);
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

void answer(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void serve(std::span<char*> args) {
  const ferrule::Model model = ferrule::Model::load(args[0]);
  ferrule::Execution execution(model.compile({.threads = std::stoi(args[1]), .isa = args[2]}));
  int index = 0;
  for (const char* file : args.subspan(3)) execution.set_input(index++, ferrule::read_npy(file));
  execution.run();
  answer("{}");
  for (double seconds = 0; std::cin >> seconds;) {
    answer(fmt::format(R"({{"median_ms": {}}})", median_ms(execution, seconds)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: ferrule_worker MODEL THREADS ISA INPUT.npy...\n";
    return 2;
  }
  try {
    serve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
