// Bindings make an XNNPACK delegate to ask for speed. Ferrule's own kernels give that, so such a
// delegate only carries its number of threads.
#include <cstdint>
#include <new>

#include "base/fail.h"
#include "tflite_c/options.h"

namespace ferrule::compat::tflite_c {

struct XnnpackOptions {
  int32_t threads;
  uint32_t runtime_flags;
  uint32_t flags;
  void* weights_cache;
  bool handles_variables;
  const char* cache_path;
  int cache_descriptor;
  void* cache_provider;
  bool locks_cache;
};

namespace {

constexpr XnnpackOptions default_options() noexcept {
  constexpr uint32_t kSignedAndUnsignedBytes = 3;
  return {.flags = kSignedAndUnsignedBytes, .cache_descriptor = -1};
}

struct Xnnpack {
  static Status prepare(litert::Context* /*context*/, litert::Delegate* /*delegate*/) noexcept {
    return Status::ok;
  }
  /// Null for another delegate.
  static Xnnpack* owner_of(const litert::Delegate* delegate) noexcept {
    const bool is_ours = delegate != nullptr && delegate->prepare == prepare;
    return is_ours ? static_cast<Xnnpack*>(delegate->owner) : nullptr;
  }

  litert::Delegate handle{.owner = this, .prepare = prepare};
  XnnpackOptions options;
};

}  // namespace

int threads_of(const litert::Delegate* delegate) {
  if (const Xnnpack* xnnpack = Xnnpack::owner_of(delegate)) return xnnpack->options.threads;
  fail(ErrorCode::unsupported,
       "this library is Ferrule, which cannot use LiteRT's delegates other than XNNPACK; leave the "
       "delegate out");
}

FERRULE_TFLITE_API void TfLiteXNNPackDelegateDelete(litert::Delegate* delegate) {
  delete Xnnpack::owner_of(delegate);
}

FERRULE_TFLITE_API litert::Delegate* TfLiteXNNPackDelegateCreate(const XnnpackOptions* options) {
  auto* made = new (std::nothrow) Xnnpack{.options = default_options()};
  if (made == nullptr) return nullptr;
  // The struct has grown from release to release, and this member has always been its first.
  if (options != nullptr) made->options.threads = options->threads;
  return &made->handle;
}

FERRULE_TFLITE_API litert::Delegate* TfLiteXNNPackDelegateCreateWithThreadpool(
    const XnnpackOptions* options, litert::Context* /*context*/) {
  return TfLiteXNNPackDelegateCreate(options);
}

FERRULE_TFLITE_API XnnpackOptions TfLiteXNNPackDelegateOptionsDefault() {
  return default_options();
}

FERRULE_TFLITE_API const XnnpackOptions* TfLiteXNNPackDelegateGetOptions(
    litert::Delegate* delegate) {
  const Xnnpack* xnnpack = Xnnpack::owner_of(delegate);
  return xnnpack == nullptr ? nullptr : &xnnpack->options;
}

FERRULE_TFLITE_API int TfLiteXNNPackDelegateGetFlags(litert::Delegate* /*delegate*/) {
  return static_cast<int>(default_options().flags);
}

FERRULE_TFLITE_API void* TfLiteXNNPackDelegateGetThreadPool(litert::Delegate* /*delegate*/) {
  return nullptr;
}

FERRULE_TFLITE_API const char* TfLiteXNNPackDelegateInMemoryFilePath() { return ":memory"; }

// A cache of packed weights would only save time, so these hold nothing.
FERRULE_TFLITE_API char* TfLiteXNNPackDelegateWeightsCacheCreate() {
  return new (std::nothrow) char;
}
FERRULE_TFLITE_API char* TfLiteXNNPackDelegateWeightsCacheCreateWithSize(size_t /*size*/) {
  return TfLiteXNNPackDelegateWeightsCacheCreate();
}
FERRULE_TFLITE_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(char* /*cache*/) {
  return true;
}
FERRULE_TFLITE_API bool TfLiteXNNPackDelegateWeightsCacheFinalizeHard(char* /*cache*/) {
  return true;
}
FERRULE_TFLITE_API void TfLiteXNNPackDelegateWeightsCacheDelete(char* cache) { delete cache; }

// An application can make delegates of its own, so that it gets a message and not a missing symbol.
FERRULE_TFLITE_API litert::Delegate TfLiteDelegateCreate() { return {}; }
FERRULE_TFLITE_API litert::Delegate* TfLiteOpaqueDelegateCreate(const void* builder) {
  return builder == nullptr ? nullptr : new (std::nothrow) litert::Delegate{};
}
FERRULE_TFLITE_API void TfLiteOpaqueDelegateDelete(litert::Delegate* delegate) { delete delegate; }
// Only a delegate that is being applied may call these.
FERRULE_TFLITE_API Status TfLiteOpaqueContextGetExecutionPlan(litert::Context* /*context*/,
                                                              litert::Ints** /*plan*/) {
  return Status::error;
}
FERRULE_TFLITE_API Status TfLiteOpaqueContextGetNodeAndRegistration(litert::Context* /*context*/,
                                                                    int /*index*/,
                                                                    litert::Node** /*node*/,
                                                                    Operator** /*op*/) {
  return Status::error;
}
FERRULE_TFLITE_API Status TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels(
    litert::Context* /*context*/, Operator* /*op*/, const litert::Ints* /*nodes*/,
    litert::Delegate* /*delegate*/) {
  return Status::error;
}

}  // namespace ferrule::compat::tflite_c
