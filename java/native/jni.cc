// The methods of ferrule.lite.Native. Its callers keep each handle open, and to one thread.
#include <jni.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "interpreter/gpu_options.h"
#include "interpreter/interpreter.h"

namespace ferrule::java {
namespace {

constexpr const char* kNative = "ferrule/lite/Native";

/// A JNI call has failed, and left an exception for Java.
struct PendingException : std::exception {};

lite::Interpreter& interpreter_at(jlong handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Java has no other type for an address.
  return *reinterpret_cast<lite::Interpreter*>(static_cast<intptr_t>(handle));
}

/// Text crosses as UTF-8 bytes. JNI's strings take a dialect of it, and may abort at other bytes.
jbyteArray to_java(JNIEnv* env, std::string_view text) {
  const auto size = static_cast<jsize>(text.size());
  jbyteArray array = env->NewByteArray(size);
  if (array == nullptr) throw PendingException();
  env->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(text.data()));
  return array;
}

jintArray to_java(JNIEnv* env, std::span<const int32_t> values) {
  const auto size = static_cast<jsize>(values.size());
  jintArray array = env->NewIntArray(size);
  if (array == nullptr) throw PendingException();
  env->SetIntArrayRegion(array, 0, size, values.data());
  return array;
}

std::filesystem::path to_path(JNIEnv* env, jbyteArray bytes) {
  std::string name(static_cast<size_t>(env->GetArrayLength(bytes)), '\0');
  env->GetByteArrayRegion(bytes, 0, static_cast<jsize>(name.size()),
                          reinterpret_cast<jbyte*>(name.data()));
  if (name.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, "the path {} has a null character", quote(name));
  }
  return name;
}

std::span<std::byte> memory_of(JNIEnv* env, jobject buffer, jlong offset, jlong size) {
  if (size == 0) return {};
  auto* start = static_cast<std::byte*>(env->GetDirectBufferAddress(buffer));
  if (start == nullptr) fail(ErrorCode::invalid_argument, "the buffer is not direct");
  return {start + offset, static_cast<size_t>(size)};
}

void throw_in_java(JNIEnv* env, jclass native, std::string_view message) noexcept {
  try {
    jmethodID method = env->GetStaticMethodID(native, "fail", "([B)V");
    if (method != nullptr) env->CallStaticVoidMethod(native, method, to_java(env, message));
  } catch (const PendingException&) {
    return;
  }
}

/// A native method that calls `kFunction`, and turns what that throws into a Java exception.
template <auto kFunction>
struct Method;

template <typename Result, typename... Args, Result (*kFunction)(JNIEnv*, Args...)>
struct Method<kFunction> {
  static Result JNICALL call(JNIEnv* env, jclass native, Args... args) noexcept {
    try {
      return kFunction(env, args...);
    } catch (const PendingException&) {
      return Result();
    } catch (const std::bad_alloc&) {
      if (jclass error = env->FindClass("java/lang/OutOfMemoryError")) {
        env->ThrowNew(error, "Ferrule is out of native memory");
      }
    } catch (const std::exception& error) {
      throw_in_java(env, native, error.what());
    }
    return Result();
  }
};

/// `gpu_cache` is null for the processor. One of `path` and `content` is null.
jlong open(JNIEnv* env, jbyteArray path, jobject content, jint threads, jbyteArray gpu_cache,
           jboolean allows_fp16, jboolean is_cancellable) {
  const Model model =
      path != nullptr
          ? Model::load(to_path(env, path))
          : Model::load(memory_of(env, content, 0, env->GetDirectBufferCapacity(content)));
  CompileOptions options;
  if (gpu_cache != nullptr) options = lite::gpu_options(allows_fp16 != 0, to_path(env, gpu_cache));
  options.threads = threads;
  auto interpreter = std::make_unique<lite::Interpreter>(model, options);
  if (is_cancellable != 0) interpreter->allow_cancelling();
  return static_cast<jlong>(reinterpret_cast<intptr_t>(interpreter.release()));
}

void close(JNIEnv* /*env*/, jlong handle) { delete &interpreter_at(handle); }

jbyteArray version(JNIEnv* env) { return to_java(env, lite::version()); }

jboolean has_real_gpu(JNIEnv* /*env*/) {
  const auto is_real = [](const Gpu& gpu) { return gpu.kind != "software"; };
  return std::ranges::any_of(devices().gpus, is_real) ? JNI_TRUE : JNI_FALSE;
}

void set_cancelled(JNIEnv* /*env*/, jlong handle, jboolean value) {
  interpreter_at(handle).set_cancelled(value != 0);
}

void reset_variables(JNIEnv* /*env*/, jlong handle) { interpreter_at(handle).reset_variables(); }

const lite::StoredSignature& signature_at(jlong handle, jint position) {
  return interpreter_at(handle).signatures().at(static_cast<size_t>(position));
}

jintArray signature_graphs(JNIEnv* env, jlong handle) {
  std::vector<int32_t> graphs;
  for (const auto& each : interpreter_at(handle).signatures()) graphs.push_back(each.graph);
  return to_java(env, graphs);
}

jbyteArray signature_key(JNIEnv* env, jlong handle, jint signature) {
  return to_java(env, signature_at(handle, signature).name);
}

const std::vector<lite::StoredSignature::Port>& ports_of(jlong handle, jint signature,
                                                         jboolean outputs) {
  const lite::StoredSignature& found = signature_at(handle, signature);
  return outputs != 0 ? found.outputs : found.inputs;
}

jintArray signature_tensors(JNIEnv* env, jlong handle, jint signature, jboolean outputs) {
  std::vector<int32_t> tensors;
  for (const auto& port : ports_of(handle, signature, outputs)) tensors.push_back(port.tensor);
  return to_java(env, tensors);
}

jbyteArray port_name(JNIEnv* env, jlong handle, jint signature, jboolean outputs, jint position) {
  return to_java(env, ports_of(handle, signature, outputs).at(static_cast<size_t>(position)).name);
}

jintArray graph_tensors(JNIEnv* env, jlong handle, jint graph, jboolean outputs) {
  const lite::StoredGraph& stored = interpreter_at(handle).graph(graph).stored();
  return to_java(env, outputs != 0 ? stored.outputs : stored.inputs);
}

jbyteArray tensor_name(JNIEnv* env, jlong handle, jint graph, jint index) {
  return to_java(env, interpreter_at(handle).graph(graph).tensor(index).name);
}

jintArray tensor_facts(JNIEnv* env, jlong handle, jint graph, jint index) {
  const lite::Subgraph& owner = interpreter_at(handle).graph(graph);
  const lite::StoredTensor& tensor = owner.tensor(index);
  const DType dtype = owner.info(index).dtype;
  const auto size = static_cast<int32_t>(dtype_size(dtype));
  const std::array<int32_t, 6> facts = {
      tensor.type,
      size,
      dtype == DType::complex64 ? size / 2 : size,
      owner.is_dynamic(index) ? 1 : 0,
      std::bit_cast<int32_t>(tensor.has_one_scale() ? tensor.scales[0] : 0.0F),
      tensor.has_one_scale() ? tensor.zero_points[0] : 0};
  return to_java(env, facts);
}

jintArray shape(JNIEnv* env, jlong handle, jint graph, jint index) {
  return to_java(env, interpreter_at(handle).graph(graph).dimensions(index));
}

jintArray shape_signature(JNIEnv* env, jlong handle, jint graph, jint index) {
  return to_java(env, interpreter_at(handle).graph(graph).tensor(index).shape_signature);
}

void resize(JNIEnv* env, jlong handle, jint graph, jint index, jintArray dimensions,
            jboolean strict) {
  std::vector<jint> values(static_cast<size_t>(env->GetArrayLength(dimensions)));
  env->GetIntArrayRegion(dimensions, 0, static_cast<jsize>(values.size()), values.data());
  Index extents;
  for (const jint value : values) extents.push_back(value);
  interpreter_at(handle).graph(graph).resize(index, Shape(extents), strict != 0);
}

void allocate(JNIEnv* /*env*/, jlong handle, jint graph) { interpreter_at(handle).allocate(graph); }
void invoke(JNIEnv* /*env*/, jlong handle, jint graph) { interpreter_at(handle).invoke(graph); }

void lend(JNIEnv* env, jlong handle, jint graph, jint index, jobject buffer, jlong offset,
          jlong size) {
  lite::Subgraph& owner = interpreter_at(handle).graph(graph);
  if (buffer == nullptr) return owner.end_loan(index);
  owner.lend(index, memory_of(env, buffer, offset, size));
}

void copy(JNIEnv* env, jlong handle, jint graph, jint index, jobject buffer, jlong offset,
          jlong size) {
  const Value value = interpreter_at(handle).graph(graph).read(index);
  const std::span<const std::byte> from = value->bytes();
  const std::span<std::byte> to = memory_of(env, buffer, offset, size);
  if (from.size() != to.size()) {
    fail(ErrorCode::invalid_argument, "the tensor has {} bytes, not {}", from.size(), to.size());
  }
  if (!from.empty() && from.data() != to.data()) std::memmove(to.data(), from.data(), from.size());
}

template <auto kFunction>
JNINativeMethod method(const char* name, const char* type) {
  return {const_cast<char*>(name), const_cast<char*>(type),
          reinterpret_cast<void*>(Method<kFunction>::call)};
}

bool register_methods(JNIEnv* env) {
  const std::array methods = {
      method<open>("open", "([BLjava/nio/ByteBuffer;I[BZZ)J"),
      method<close>("close", "(J)V"),
      method<version>("version", "()[B"),
      method<has_real_gpu>("hasRealGpu", "()Z"),
      method<set_cancelled>("setCancelled", "(JZ)V"),
      method<reset_variables>("resetVariables", "(J)V"),
      method<signature_graphs>("signatureGraphs", "(J)[I"),
      method<signature_key>("signatureKey", "(JI)[B"),
      method<signature_tensors>("signatureTensors", "(JIZ)[I"),
      method<port_name>("portName", "(JIZI)[B"),
      method<graph_tensors>("graphTensors", "(JIZ)[I"),
      method<tensor_name>("tensorName", "(JII)[B"),
      method<tensor_facts>("tensorFacts", "(JII)[I"),
      method<shape>("shape", "(JII)[I"),
      method<shape_signature>("shapeSignature", "(JII)[I"),
      method<resize>("resize", "(JII[IZ)V"),
      method<allocate>("allocate", "(JI)V"),
      method<invoke>("invoke", "(JI)V"),
      method<lend>("lend", "(JIILjava/nio/Buffer;JJ)V"),
      method<copy>("copy", "(JIILjava/nio/Buffer;JJ)V"),
  };
  jclass native = env->FindClass(kNative);
  return native != nullptr &&
         env->RegisterNatives(native, methods.data(), static_cast<jint>(methods.size())) == JNI_OK;
}

}  // namespace
}  // namespace ferrule::java

extern "C" JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM* machine, void* /*reserved*/) {
  JNIEnv* env = nullptr;
  if (machine->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  return ferrule::java::register_methods(env) ? JNI_VERSION_1_6 : JNI_ERR;
}
