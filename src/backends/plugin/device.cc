#include "backends/plugin/device.h"

#include <utility>
#include <vector>

#include "backends/plugin/description.h"
#include "base/fail.h"
#include "platform/library.h"

namespace ferrule::plugin {
namespace {

constexpr const char* kEntryPoint = "ferrule_backend_entry";

void check_table(const std::string& path, const ferrule_backend* table) {
  if (table == nullptr)
    fail(ErrorCode::invalid_argument, "{} of the backend {} gave NULL", kEntryPoint, quote(path));
  if (table->version != FERRULE_BACKEND_VERSION) {
    fail(ErrorCode::unsupported,
         "the backend {} is for version {} of the interface, and this Ferrule has version {}; "
         "build it with this Ferrule's backend.h",
         quote(path), table->version, FERRULE_BACKEND_VERSION);
  }
  const std::pair<const char*, bool> members[] = {
      {"name", table->name != nullptr},       {"open", table->open != nullptr},
      {"close", table->close != nullptr},     {"refuse", table->refuse != nullptr},
      {"compile", table->compile != nullptr}, {"run", table->run != nullptr},
      {"release", table->release != nullptr}};
  for (const auto& [member, is_set] : members) {
    if (!is_set)
      fail(ErrorCode::invalid_argument, "the backend {} leaves `{}` NULL", quote(path), member);
  }
}

const ferrule_backend& load_table(const std::string& path) {
  // Reports show the path as the backend's name.
  if (printable(path) != path)
    fail(ErrorCode::invalid_argument, "the backend's path {} must be plain text", quote(path));
  const platform::Library library(path);
  if (!library.problem().empty())
    fail(ErrorCode::io, "cannot load the backend {}: {}", quote(path),
         printable(library.problem()));
  auto* const entry = reinterpret_cast<decltype(&ferrule_backend_entry)>(library.find(kEntryPoint));
  if (entry == nullptr) {
    fail(ErrorCode::invalid_argument, "{} is no Ferrule backend: it does not export {}",
         quote(path), kEntryPoint);
  }
  const ferrule_backend* const table = entry();
  check_table(path, table);
  return *table;
}

}  // namespace

Device::Device(std::string path, const std::map<std::string, std::string>& options)
    : path_(std::move(path)), table_(load_table(path_)) {
  std::vector<ferrule_backend_option> list;
  list.reserve(options.size());
  for (const auto& [key, value] : options) list.push_back({key.c_str(), value.c_str()});
  check(table_.open(list.data(), list.size(), &handle_), ErrorCode::device, "start");
}

Device::~Device() { table_.close(handle_); }

void Device::check(const char* message, ErrorCode code, std::string_view action) const {
  if (message != nullptr)
    fail(code, "the backend {} failed to {}: {}", quote(path_), action, printable(message));
}

std::optional<std::string> Device::refusal(const Graph& graph, const Node& node) {
  Description description(graph);
  const ferrule_node* const described = description.node(node);
  const std::lock_guard lock(mutex_);
  const char* const reason = table_.refuse(handle_, described);
  return reason == nullptr ? std::nullopt : std::optional(printable(reason));
}

std::shared_ptr<void*> Device::compile(const Graph& graph, const Step& step) {
  Description description(graph);
  std::vector<const ferrule_node*> nodes;
  nodes.reserve(step.nodes.size());
  for (const NodeId id : step.nodes) nodes.push_back(description.node(graph.node(id)));
  const ferrule_partition partition{nodes.size(),        nodes.data(),
                                    step.inputs.size(),  description.tensors(step.inputs),
                                    step.outputs.size(), description.tensors(step.outputs)};
  auto compiled = std::make_unique<void*>();
  {
    const std::lock_guard lock(mutex_);
    check(table_.compile(handle_, &partition, compiled.get()), ErrorCode::device,
          fmt::format("compile from {} on",
                      describe_operator(graph, graph.node(step.nodes[0]).source_op)));
  }
  return {compiled.release(), [device = shared_from_this()](void** held) {
            const std::unique_ptr<void*> owner(held);
            const std::lock_guard lock(device->mutex_);
            device->table_.release(device->handle_, *held);
          }};
}

void Device::run(void* compiled, const StepContext& context) {
  const std::lock_guard lock(mutex_);
  check(table_.run(handle_, compiled, reinterpret_cast<const void* const*>(context.inputs.data()),
                   reinterpret_cast<void* const*>(context.outputs.data())),
        ErrorCode::device, "run");
}

}  // namespace ferrule::plugin
