// A .npy or .npz file, read and converted for inputs of several types.
#include "data/codecs/npz.h"
#include "data/input.h"
#include "fuzzer.h"
#include "tensor/npy.h"

namespace ferrule::fuzzing {
namespace {

constexpr size_t kMaxUnzipped = size_t{1} << 20;

void fit(const Tensor& array) {
  const Shape& shape = array.shape();
  for (const TensorInfo& info :
       {TensorInfo{DType::float32, shape}, TensorInfo{DType::int32, shape},
        TensorInfo{DType::boolean, shape}, TensorInfo{DType::float16, {1, 2, 3}},
        TensorInfo{DType::int8, shape, {.scales = {0.5F}, .zero_points = {-3}}}}) {
    attempt([&] {
      const Tensor fitted = processing::fit_array(array, input_of(info), {.real_values = true});
      require(fitted.dtype() == info.dtype && fitted.shape() == info.shape, "an array fits");
    });
  }
}

}  // namespace

void fuzz(Bytes input) {
  if (!processing::is_npz(input)) return fit(decode_npy(input));
  const processing::NpzFile arrays(input);
  fit(arrays.read(arrays.size() == 1 ? "" : "input", kMaxUnzipped));
}

}  // namespace ferrule::fuzzing
