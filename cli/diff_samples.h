// The folders of samples among the INPUT arguments of `diff`.
#pragma once

#include <string>
#include <vector>

#include "input_flags.h"

namespace ferrule::cli {

struct Sample {
  /// The path of its file in the first folder; empty when no argument is a folder.
  std::string name;
  /// The same flags, with a file in place of each folder.
  InputFlags flags;
};

/// One sample for each file in and below an argument that is FOLDER or NAME=FOLDER, in the order of
/// their paths. The files of several folders pair up by name. With no folder, there is one sample.
std::vector<Sample> list_samples(const InputFlags& flags);

}  // namespace ferrule::cli
