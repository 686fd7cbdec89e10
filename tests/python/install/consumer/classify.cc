// Usage: classify MODEL PICTURE. Prints the best label, or why the picture was refused.
#include <ferrule/processing.h>

#include <cstdio>
#include <ferrule/ferrule.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    const auto program = ferrule::Model::load(argv[1]).compile();
    const auto picture = ferrule::processing::read_image(argv[2]);
    std::puts(ferrule::processing::classify(program, picture).at(0).label.c_str());
  } catch (const ferrule::Error& error) {
    std::printf("refused: %s\n", error.what());
  }
}
