#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "backends/backend.h"
#include "ferrule/backend.h"

namespace ferrule::plugin {

/// An open device of a backend's library. It makes the calls one at a time, and turns the library's
/// messages into errors.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(std::string path, const std::map<std::string, std::string>& options);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& path() const noexcept { return path_; }
  const ferrule_backend& table() const noexcept { return table_; }

  std::optional<std::string> refusal(const Graph& graph, const Node& node);
  /// Compiles the nodes of `step`. The result keeps the device open.
  std::shared_ptr<void*> compile(const Graph& graph, const Step& step);
  void run(void* compiled, const StepContext& context);

 private:
  void check(const char* message, ErrorCode code, std::string_view action) const;

  std::string path_;
  const ferrule_backend& table_;
  void* handle_ = nullptr;
  std::mutex mutex_;
};

}  // namespace ferrule::plugin
