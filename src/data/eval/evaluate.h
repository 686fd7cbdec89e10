// The accuracy and the throughput of a classifier.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/eval/dataset.h"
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

/// A program, which of its outputs holds the scores, and the samples as it takes them.
struct Classifier {
  Program program;
  int output = 0;
  std::shared_ptr<const Dataset> dataset;
  /// The program's input for each tensor of a sample.
  std::vector<int> inputs;
};

/// Runs every classifier on each sample, with its variables reset. Their data sets must list the
/// same samples, and one that any of them cannot read is left out for all. `progress` is told how
/// many samples are done. Throws if none can be read.
Evaluation evaluate(std::span<const Classifier> classifiers,
                    const std::function<void(size_t)>& progress);

}  // namespace ferrule::processing
