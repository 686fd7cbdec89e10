#include "platform/process.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "platform/file.h"

namespace ferrule::platform {
namespace {

using Kind = ProcessResult::Kind;

TEST(Process, GivesItsExitCodeAndLogsBothStreams) {
  const TemporaryFolder folder;
  const ProcessResult result = run_process(
      {"sh", "-c", "echo \"$0\"; echo second >&2; exit 7", "a; $b"}, folder / "log", 60);
  EXPECT_EQ(result.kind, Kind::exited);
  EXPECT_EQ(result.number, 7);
  std::stringstream log;
  log << std::ifstream(folder / "log").rdbuf();
  EXPECT_EQ(log.str(), "a; $b\nsecond\n");
}

TEST(Process, TellsACrashATimeoutAndAMissingProgramApart) {
  const TemporaryFolder folder;
  const ProcessResult crash = run_process({"sh", "-c", "kill -TERM $$"}, folder / "log", 60);
  EXPECT_EQ(crash.kind, Kind::crashed);
  EXPECT_EQ(crash.number, SIGTERM);
  EXPECT_EQ(run_process({"sleep", "600"}, folder / "log", 0.01).kind, Kind::killed);
  EXPECT_EQ(run_process({folder / "missing"}, folder / "log", 60).kind, Kind::not_started);
}

TEST(TemporaryFolder, IsRemovedWithWhatItHolds) {
  std::filesystem::path file;
  {
    const TemporaryFolder folder;
    file = folder / "file";
    std::ofstream(file) << "text";
    ASSERT_TRUE(std::filesystem::exists(file));
  }
  EXPECT_FALSE(std::filesystem::exists(file.parent_path()));
}

}  // namespace
}  // namespace ferrule::platform
