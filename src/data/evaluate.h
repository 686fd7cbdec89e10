// The accuracy and the throughput of a classifier.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "ferrule/model.h"

namespace ferrule::processing {

/// One program's results on the samples that could be read.
struct Tally {
  size_t top1 = 0;
  size_t top5 = 0;
  /// Samples whose best class is not the first program's.
  size_t top1_changes = 0;
  /// Time in the model, without reading and preparing samples.
  double seconds = 0;
};

struct UnreadableSample {
  std::string name;
  std::string reason;
};

struct Evaluation {
  size_t scored = 0;
  std::vector<UnreadableSample> unreadable;
  /// One for each program.
  std::vector<Tally> tallies;
};

/// Reads each sample once and runs every program on it, with its variables reset. `output` holds
/// the scores. `progress` is told how many samples are done. Throws if none can be read.
Evaluation evaluate(std::span<const Program> programs, int output, const Dataset& dataset,
                    const std::function<void(size_t)>& progress);

}  // namespace ferrule::processing
