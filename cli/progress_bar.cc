#include "progress_bar.h"

#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "platform/environment.h"

namespace ferrule::cli {
namespace {

constexpr size_t kWidth = 30;
constexpr std::chrono::milliseconds kBetweenDrawings(100);
constexpr const char* kWipeLine = "\r\x1B[K";

}  // namespace

ProgressBar::ProgressBar(size_t total)
    : total_(total), on_terminal_(platform::stderr_is_terminal()) {}

ProgressBar::~ProgressBar() {
  if (on_terminal_) std::fputs(kWipeLine, stderr);
}

void ProgressBar::show(size_t done) {
  const Clock::time_point now = Clock::now();
  if (!on_terminal_ || done == 0 || now < next_drawing_) return;
  next_drawing_ = now + kBetweenDrawings;
  const double left = std::chrono::duration<double>(now - start_).count() *
                      static_cast<double>(total_ - done) / static_cast<double>(done);
  const std::string line =
      fmt::format("{}[{:<{}}] {}/{}, {:.0f} s left", kWipeLine,
                  std::string(kWidth * done / total_, '#'), kWidth, done, total_, left);
  std::fputs(line.c_str(), stderr);
}

}  // namespace ferrule::cli
