#pragma once

#include <chrono>
#include <cstddef>

namespace ferrule::cli {

/// One line on standard error, if that is a terminal. It is wiped at the end.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(size_t done);

 private:
  using Clock = std::chrono::steady_clock;

  size_t total_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_drawing_ = start_;
};

}  // namespace ferrule::cli
