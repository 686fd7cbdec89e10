// The two functions of an external delegate, and the callbacks that it gives LiteRT.
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "backends/registry.h"
#include "base/fail.h"
#include "base/thread_pool.h"
#include "compiler/precision.h"
#include "delegate/kernel.h"
#include "platform/processor.h"
#include "tensor/parse.h"

namespace ferrule::compat {
namespace {

void set_option(CompileOptions& options, std::string_view key, std::string_view value) {
  constexpr std::string_view kForBackend = "backend.";
  if (key == "backend") {
    options.backend = value;
  } else if (key == "threads") {
    options.threads = parse_number<int>(value).value_or(0);
    if (options.threads < 1)
      fail(ErrorCode::invalid_argument, "threads is {} and must be a number from 1 up",
           quote(value));
  } else if (key == "isa") {
    options.isa = value;
  } else if (key == "device") {
    options.device = value;
  } else if (key == "precision") {
    options.precision = parse_precision(value);
  } else if (key.starts_with(kForBackend)) {
    options.backend_options[std::string(key.substr(kForBackend.size()))] = value;
  } else {
    fail(ErrorCode::invalid_argument,
         "there is no option {}; use backend, threads, isa, device, precision or backend.KEY",
         quote(key));
  }
}

/// No exception may reach the interpreter.
template <typename Action>
litert::Status reporting(litert::Context* context, const Action& action) noexcept {
  try {
    action();
    return litert::Status::ok;
  } catch (const std::exception& error) {
    context->report_error(context, "Ferrule: %s", error.what());
    return litert::Status::error;
  }
}

template <void (DelegateKernel::*kMember)(litert::Context&)>
litert::Status call_kernel(litert::Context* context, litert::Node* node) noexcept {
  return reporting(context, [&] {
    if (node->kernel == nullptr) throw std::bad_alloc();
    (static_cast<DelegateKernel*>(node->kernel)->*kMember)(*context);
  });
}

class FerruleDelegate {
 public:
  explicit FerruleDelegate(CompileOptions options) : options_(std::move(options)) {
    make_backend(options_);  // A wrong option is reported now, and not with the first model.
  }

  litert::Delegate* handle() noexcept { return &handle_; }
  static FerruleDelegate* owner_of(const litert::Delegate* handle) noexcept {
    return static_cast<FerruleDelegate*>(handle->owner);
  }

 private:
  /// LiteRT calls it for each subgraph, and so for each signature.
  static litert::Status prepare(litert::Context* context, litert::Delegate* handle) noexcept {
    return reporting(context, [&] { owner_of(handle)->take_nodes(*context); });
  }

  void take_nodes(litert::Context& context) {
    const std::lock_guard lock(mutex_);
    const auto subgraph = std::make_shared<const Subgraph>(context);
    offered_ = subgraph;
    const auto nodes = litert::make_array<int32_t>(subgraph->accepted());
    const litert::Registration kernel{
        .create = create_kernel,
        .destroy = [](litert::Context*, void* made) { delete static_cast<DelegateKernel*>(made); },
        .prepare = call_kernel<&DelegateKernel::prepare>,
        .invoke = call_kernel<&DelegateKernel::invoke>,
        .custom_name = "Ferrule",
        .version = 1};
    if (context.replace_nodes(&context, kernel, nodes.get(), &handle_) != litert::Status::ok)
      fail(ErrorCode::invalid_argument, "the interpreter would not hand over its nodes");
  }

  /// LiteRT calls it from within take_nodes().
  static void* create_kernel(litert::Context* context, const char* parameters,
                             size_t /*size*/) noexcept {
    const auto& replaced = *reinterpret_cast<const litert::Replaced*>(parameters);
    FerruleDelegate& self = *owner_of(replaced.delegate);
    std::unique_ptr<DelegateKernel> kernel;
    reporting(context, [&] {
      kernel = std::make_unique<DelegateKernel>(self.offered_.lock(), replaced,
                                                self.options_for(*context));
    });
    return kernel.release();
  }

  /// All kernels share their threads.
  CompileOptions options_for(const litert::Context& context) {
    const int wanted = options_.threads > 0 ? options_.threads : context.threads;
    const int threads = std::clamp(wanted, 1, platform::available_processors());
    CompileOptions options = options_;
    std::shared_ptr<Scheduler>& pool = pools_[threads];
    if (!pool) pool = make_thread_pool(threads);
    options.scheduler = pool;
    return options;
  }

  litert::Delegate handle_{
      .owner = this, .prepare = prepare, .flags = litert::Delegate::kAllowsDynamicTensors};
  CompileOptions options_;
  /// Interpreters on several threads may share a delegate.
  std::mutex mutex_;
  std::weak_ptr<const Subgraph> offered_;
  std::map<int, std::shared_ptr<Scheduler>> pools_;
};

}  // namespace
}  // namespace ferrule::compat

extern "C" FERRULE_API ferrule::compat::litert::Delegate* tflite_plugin_create_delegate(
    const char* const* keys, const char* const* values, size_t count,
    void (*report_error)(const char*)) {
  try {
    ferrule::CompileOptions options;
    for (size_t i = 0; i < count; ++i) ferrule::compat::set_option(options, keys[i], values[i]);
    return (new ferrule::compat::FerruleDelegate(std::move(options)))->handle();
  } catch (const std::exception& error) {
    if (report_error != nullptr) report_error(error.what());
    return nullptr;
  }
}

extern "C" FERRULE_API void tflite_plugin_destroy_delegate(
    ferrule::compat::litert::Delegate* delegate) {
  if (delegate != nullptr) delete ferrule::compat::FerruleDelegate::owner_of(delegate);
}
