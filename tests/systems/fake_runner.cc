// A runner for `ferrule diff` on Windows. Usage: fake_runner ACTION WORD MODEL INPUTS OUTPUTS
//
// `copy` gives the file WORD as its output, `print` prints WORD and fails, `crash` crashes, and
// `hang` makes the file WORD and never ends.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "platform/environment.h"

int main(int argc, char** argv) {
  const std::vector<std::string> words = ferrule::platform::start_command(argc, argv);
  const std::string& action = words.at(1);
  const std::filesystem::path word = words.at(2);
  if (action == "crash") __builtin_trap();
  if (action == "print") return std::puts(words[2].c_str()) < 0 ? 1 : 7;
  if (action == "copy") {
    std::filesystem::copy_file(word, std::filesystem::path(words.at(5)) / "output_0.npy");
    return 0;
  }
  std::ofstream(word) << words.at(3);
  std::this_thread::sleep_for(std::chrono::minutes(10));
}
