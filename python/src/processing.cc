// The calls behind ferrule.processing.
#include "ferrule/processing.h"

#include <filesystem>

#include "arrays.h"
#include "bindings.h"

namespace ferrule::python {
namespace {

using processing::Image;
using processing::ImageOptions;
using processing::Layout;
using processing::Mapping;
using processing::Normalization;
using processing::RankedClass;
using processing::ResizeOptions;

/// Returns `work()`, which must not touch Python.
template <typename Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

template <typename Number>
std::vector<Number> to_numbers(nb::handle values) {
  const Tensor tensor = processing::cast(to_tensor(values), dtype_of<Number>());
  return {tensor.values<Number>().begin(), tensor.values<Number>().end()};
}

/// Python passes an enum as its position.
template <typename Enum>
Enum to_enum(nb::handle position) {
  return static_cast<Enum>(to_integer<int>(position, "a choice"));
}

Quantization to_quantization(nb::handle value) {
  if (value.is_none()) return {};
  return {to_numbers<float>(value.attr("scales")), to_numbers<int32_t>(value.attr("zero_points")),
          to_integer<int>(value.attr("axis"), "the axis")};
}

/// Borrows the elements, as Array::tensor() does.
Tensor with_quantization(const Array& array, nb::handle quantization) {
  const TensorInfo info{array.dtype(), array.shape(), to_quantization(quantization)};
  info.validate();
  return Tensor::borrow(info, array.bytes());
}

Normalization to_normalization(nb::handle value) {
  return {to_numbers<double>(value.attr("mean")), to_numbers<double>(value.attr("std"))};
}

/// This and the next two functions take the tuples of ferrule._processing_types.
ResizeOptions to_resize_options(nb::handle options) {
  return {to_enum<processing::Fit>(options[0]), to_enum<processing::Interpolation>(options[1]),
          to_integer<int>(options[2], "quarter_turns"), nb::cast<double>(options[3]),
          to_integer<uint8_t>(options[4], "fill")};
}

ImageOptions to_image_options(nb::handle options) {
  ImageOptions image{.resize = to_resize_options(options[0]),
                     .bgr = nb::cast<bool>(options[2]),
                     .layout = to_enum<Layout>(options[3])};
  if (const nb::object own = options[1]; !own.is_none())
    image.normalization = to_normalization(own);
  return image;
}

Mapping to_mapping(nb::handle mapping) {
  const auto side = [mapping](int i) { return to_integer<int64_t>(mapping[i], "an image's side"); };
  return {side(0), side(1), side(2), side(3), to_resize_options(mapping[4])};
}

nb::list to_rows(const std::vector<RankedClass>& classes) {
  nb::list rows;
  for (const auto& [row, index, score, label] : classes) {
    rows.append(nb::make_tuple(to_text(label), score, index, row));
  }
  return rows;
}

/// Returns `work(image)`, run without the GIL.
template <typename Work>
auto on_image(nb::handle pixels, const Work& work) {
  const Array array(pixels);
  return without_gil([&] { return work(Image(array.tensor())); });
}

nb::tuple with_size(const processing::PreparedImage& prepared) {
  return nb::make_tuple(to_array(prepared.tensor), prepared.mapping.width(),
                        prepared.mapping.height());
}

void bind_values(nb::module_& module) {
  module.def("normalize", [](nb::handle values, nb::handle normalization, int axis) {
    return to_array(normalize(Array(values).tensor(), to_normalization(normalization), axis));
  });
  module.def("quantize", [](nb::handle values, nb::handle dtype, nb::handle quantization) {
    return to_array(processing::quantize(Array(values).tensor(), to_dtype(dtype),
                                         to_quantization(quantization)));
  });
  module.def("cast", [](nb::handle values, nb::handle dtype) {
    return to_array(processing::cast(Array(values).tensor(), to_dtype(dtype)));
  });
  // These take the pair (values, quantization or None).
  module.def("dequantize", [](nb::handle pair) {
    return to_array(processing::dequantize(with_quantization(Array(pair[0]), pair[1])));
  });
  module.def("top_classes", [](nb::handle pair, size_t count, nb::handle labels) {
    std::vector<std::string> names;
    for (const nb::handle label : labels) names.push_back(from_text(label));
    return to_rows(
        processing::top_classes(with_quantization(Array(pair[0]), pair[1]), count, names));
  });
  module.def("class_map", [](nb::handle pair, nb::handle layout) {
    return to_array(class_map(with_quantization(Array(pair[0]), pair[1]), to_enum<Layout>(layout)));
  });
}

void bind_files(nb::module_& module) {
  module.def("read_image", [](const nb::bytes& name) {
    const auto path = to_path(name);
    return to_array(without_gil([&] { return processing::read_image(path); }).tensor());
  });
  module.def("decode_image", [](nb::handle content) {
    const Array file(content);
    return to_array(without_gil([&] { return processing::decode_image(file.bytes()); }).tensor());
  });
  module.def("write_png", [](const nb::bytes& name, nb::handle pixels) {
    on_image(pixels, [path = to_path(name)](const Image& image) { write_png(path, image); });
  });
  module.def("read_wav", [](const nb::bytes& name) {
    const auto path = to_path(name);
    const processing::Audio audio = without_gil([&] { return processing::read_wav(path); });
    return nb::make_tuple(to_array(audio.samples), audio.sample_rate);
  });
  module.def("read_labels", [](const nb::bytes& name) {
    return to_texts(processing::read_labels(to_path(name)));
  });
  module.def("output_labels", [](const Program& program, int output, nb::handle locale) {
    return to_texts(processing::output_labels(program, output, from_text(locale)));
  });
  module.def("input_normalization", [](const Program& program, int input) -> nb::object {
    const auto found = processing::input_normalization(program, input);
    if (!found) return nb::none();
    return nb::make_tuple(to_list(found->mean), to_list(found->stddev));
  });
}

void bind_images(nb::module_& module) {
  module.def("to_grey", [](nb::handle pixels) {
    return to_array(on_image(pixels, processing::to_grey).tensor());
  });
  module.def("resize", [](nb::handle pixels, int64_t width, int64_t height, nb::handle options) {
    const auto work = [&, how = to_resize_options(options)](const Image& image) {
      return resize(image, width, height, how);
    };
    return to_array(on_image(pixels, work).tensor());
  });
  module.def("map_points", [](nb::handle mapping, nb::handle points, bool to_source) {
    const Mapping map = to_mapping(mapping);
    Tensor result = to_tensor(points);
    const std::span<double> xy = result.mutable_values<double>();
    for (size_t i = 0; i + 1 < xy.size(); i += 2) {
      const processing::Point given{xy[i], xy[i + 1]};
      const processing::Point mapped = to_source ? map.to_source(given) : map.from_source(given);
      xy[i] = mapped.x;
      xy[i + 1] = mapped.y;
    }
    return to_array(result);
  });
  module.def("prepare_for_spec", [](nb::handle pixels, nb::handle spec, nb::handle options) {
    const TensorInfo input{to_dtype(spec.attr("dtype")), to_shape(spec.attr("shape")),
                           to_quantization(spec.attr("quantization"))};
    input.validate();
    return with_size(on_image(pixels, [&, how = to_image_options(options)](const Image& image) {
      return prepare_image(image, input, how);
    }));
  });
  module.def(
      "prepare", [](nb::handle pixels, const Program& program, int input, nb::handle options) {
        return with_size(on_image(pixels, [&, how = to_image_options(options)](const Image& image) {
          return prepare_image(image, program, how, input);
        }));
      });
  module.def(
      "classify", [](const Program& program, nb::handle pixels, size_t count, nb::handle options) {
        return to_rows(on_image(pixels, [&, how = to_image_options(options)](const Image& image) {
          return classify(program, image, count, how);
        }));
      });
  module.def("draw_mask", [](nb::handle pixels, nb::handle classes, nb::handle mapping) {
    const auto work = [map = to_tensor(classes), where = to_mapping(mapping)](const Image& image) {
      return draw_mask(image, map, where);
    };
    return to_array(on_image(pixels, work).tensor());
  });
}

}  // namespace

void bind_processing(nb::module_& module) {
  bind_values(module);
  bind_files(module);
  bind_images(module);
}

}  // namespace ferrule::python
