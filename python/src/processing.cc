// The calls behind ferrule.processing.
#include "ferrule/processing.h"

#include <filesystem>
#include <optional>

#include "arrays.h"
#include "bindings.h"
#include "data/codecs/image_formats.h"
#include "data/image_input.h"

namespace ferrule::python {
namespace {

using processing::Audio;
using processing::Detection;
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

/// Nothing for None, and otherwise `convert(value)`.
template <typename Convert>
auto unless_none(nb::handle value, Convert convert) {
  return value.is_none() ? std::nullopt : std::optional(convert(value));
}

double to_real(nb::handle value) { return nb::cast<double>(value); }

Normalization to_normalization(nb::handle value) {
  const auto to_range = [](nb::handle ends) {
    const std::vector<double> numbers = to_numbers<double>(ends);
    if (numbers.size() != 2) fail(ErrorCode::invalid_argument, "a range is (black, white)");
    return processing::PixelRange{numbers[0], numbers[1]};
  };
  return {to_numbers<double>(value.attr("mean")), to_numbers<double>(value.attr("std")),
          unless_none(value.attr("range"), to_range)};
}

std::vector<std::string> to_labels(nb::handle labels) {
  std::vector<std::string> names;
  for (const nb::handle label : labels) names.push_back(from_text(label));
  return names;
}

/// This and the next functions take the tuples of ferrule._processing_types.
ResizeOptions to_resize_options(nb::handle options) {
  return {
      unless_none(options[0], to_enum<processing::Fit>),
      unless_none(options[1], to_enum<processing::Interpolation>),
      to_integer<int>(options[2], "quarter_turns"),
      unless_none(options[3], to_real),
      unless_none(options[4], [](nb::handle fill) { return to_integer<uint8_t>(fill, "fill"); }),
      unless_none(options[5],
                  [](nb::handle edge) { return to_integer<int64_t>(edge, "shortest_edge"); })};
}

processing::Colour to_colour(nb::handle levels) {
  const auto level = [levels](int c) { return to_integer<uint8_t>(levels[c], "the background"); };
  return {level(0), level(1), level(2)};
}

int to_rate(nb::handle rate) { return to_integer<int>(rate, "the sample rate"); }

Audio to_audio(nb::handle audio) { return {to_tensor(audio[0]), to_rate(audio[1])}; }

processing::AudioOptions to_audio_options(nb::handle options) {
  return {unless_none(options[0], to_rate), unless_none(options[1], to_real)};
}

processing::DetectionOptions to_detection_options(nb::handle options) {
  return {to_labels(options[0]), unless_none(options[1], to_real), to_real(options[2])};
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

nb::list to_rows(const std::vector<Detection>& detections) {
  nb::list rows;
  for (const auto& [box, index, score, label] : detections) {
    rows.append(nb::make_tuple(to_text(label), score, index,
                               nb::make_tuple(box.left, box.top, box.right, box.bottom)));
  }
  return rows;
}

/// Returns `work(image)`, run without the GIL.
template <typename Work>
auto on_image(nb::handle pixels, const Work& work) {
  const Array array(pixels);
  return without_gil([&] { return work(Image(array.tensor())); });
}

template <typename Number>
nb::object or_none(const std::optional<Number>& number) {
  return number ? nb::cast(*number) : nb::none();
}

/// The array, and what a Mapping is made from: the size, and the framing that was used.
nb::tuple with_framing(const processing::ImageInput& input, nb::handle pixels) {
  const processing::PreparedImage prepared =
      on_image(pixels, [&](const Image& image) { return input.prepare(image); });
  const ResizeOptions& used = input.resize_options();
  return nb::make_tuple(
      to_array(prepared.tensor), prepared.mapping.width(), prepared.mapping.height(),
      static_cast<int>(used.fit.value_or(processing::Fit::stretch)), or_none(used.shortest_edge));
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
    return to_rows(processing::top_classes(with_quantization(Array(pair[0]), pair[1]), count,
                                           to_labels(labels)));
  });
  module.def("softmax", [](nb::handle pair) {
    return to_array(processing::softmax(with_quantization(Array(pair[0]), pair[1])));
  });
  module.def("class_map", [](nb::handle pair, nb::handle layout) {
    return to_array(class_map(with_quantization(Array(pair[0]), pair[1]), to_enum<Layout>(layout)));
  });
}

void bind_files(nb::module_& module) {
  module.def("read_image", [](const nb::bytes& name, nb::handle background) {
    const auto read = [path = to_path(name), colour = to_colour(background)] {
      return processing::read_image(path, colour);
    };
    return to_array(without_gil(read).tensor());
  });
  module.def("decode_image", [](nb::handle content, nb::handle background) {
    const Array file(content);
    const auto decode = [&file, colour = to_colour(background)] {
      return processing::decode_image(file.bytes(), colour);
    };
    return to_array(without_gil(decode).tensor());
  });
  module.def("lay_over", [](nb::handle pixels, nb::handle background) {
    const Array array(pixels);
    const Tensor rgba = array.tensor();
    const Shape& shape = rgba.shape();
    if (shape.rank() != 3 || shape[2] != 4)
      fail(ErrorCode::invalid_input, "the pixels are not RGBA");
    return to_array(
        processing::lay_over(rgba.values<uint8_t>(), shape[1], shape[0], to_colour(background))
            .tensor());
  });
  module.def("write_png", [](const nb::bytes& name, nb::handle pixels) {
    on_image(pixels, [path = to_path(name)](const Image& image) { write_png(path, image); });
  });
  module.def("read_audio", [](const nb::bytes& name) {
    const auto path = to_path(name);
    const Audio audio = without_gil([&] { return processing::read_audio(path); });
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
    nb::object range = nb::none();
    if (found->range) range = nb::make_tuple(found->range->black, found->range->white);
    return nb::make_tuple(to_list(found->mean), to_list(found->stddev), range);
  });
  module.def("input_sample_rate", [](const Program& program, int input) {
    return or_none(processing::input_sample_rate(program, input));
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
    return with_framing({{.info = input}, to_image_options(options), {}}, pixels);
  });
  module.def("prepare", [](nb::handle pixels, const Program& program, int input,
                           nb::handle options) {
    const TensorSpec& spec = processing::port_at(program.inputs(), input, "input");
    return with_framing({spec, to_image_options(options), processing::Metadata(program)}, pixels);
  });
  module.def("classify", [](const Program& program, nb::handle pixels, size_t count,
                            nb::handle options, nb::handle labels, bool probabilities) {
    const processing::ClassOptions classes{to_labels(labels), probabilities};
    return to_rows(on_image(pixels, [&, how = to_image_options(options)](const Image& image) {
      return classify(program, image, count, how, classes);
    }));
  });
  module.def("draw_mask", [](nb::handle pixels, nb::handle classes, nb::handle mapping) {
    const auto work = [map = to_tensor(classes), where = to_mapping(mapping)](const Image& image) {
      return draw_mask(image, map, where);
    };
    return to_array(on_image(pixels, work).tensor());
  });
}

void bind_boxes(nb::module_& module) {
  module.def("detect", [](const Program& program, nb::handle pixels, nb::handle options,
                          nb::handle detection) {
    const processing::DetectionOptions wanted = to_detection_options(detection);
    return to_rows(on_image(pixels, [&, how = to_image_options(options)](const Image& image) {
      return detect(program, image, how, wanted);
    }));
  });
  module.def("find_boxes", [](const Program& program, nb::handle outputs, nb::handle mapping,
                              nb::handle detection) {
    return to_rows(find_boxes(program, to_tensors(outputs), to_mapping(mapping),
                              to_detection_options(detection)));
  });
  module.def("draw_boxes", [](nb::handle pixels, nb::handle detections) {
    std::vector<Detection> boxes;
    for (const nb::handle detection : detections) {
      const std::vector<double> edges = to_numbers<double>(detection.attr("box"));
      if (edges.size() != 4)
        fail(ErrorCode::invalid_argument, "a box is (left, top, right, bottom)");
      boxes.push_back({{edges[0], edges[1], edges[2], edges[3]},
                       to_integer<size_t>(detection.attr("index"), "a class")});
    }
    return to_array(
        on_image(pixels, [&](const Image& image) { return draw_boxes(image, boxes); }).tensor());
  });
}

/// Returns `work(audio, options)`, run without the GIL.
template <typename Work>
auto on_audio(nb::handle audio, nb::handle options, const Work& work) {
  return without_gil(
      [&, sound = to_audio(audio), how = to_audio_options(options)] { return work(sound, how); });
}

void bind_audio(nb::module_& module) {
  module.def("resample", [](nb::handle audio, nb::handle rate) {
    return to_array(without_gil([sound = to_audio(audio), to = to_rate(rate)] {
                      return resample(sound, to);
                    }).samples);
  });
  module.def("prepare_audio",
             [](nb::handle audio, const Program& program, int input, nb::handle options) {
               return to_array(on_audio(audio, options, [&](const Audio& sound, const auto& how) {
                 return prepare_audio(sound, program, how, input);
               }));
             });
  module.def("prepare_windows",
             [](nb::handle audio, const Program& program, int input, nb::handle options) {
               return to_arrays(on_audio(audio, options, [&](const Audio& sound, const auto& how) {
                 return prepare_windows(sound, program, how, input);
               }));
             });
  module.def("transcribe", [](const Program& program, nb::handle audio, nb::handle options) {
    return to_text(on_audio(audio, options, [&](const Audio& sound, const auto& how) {
      return transcribe(program, sound, how);
    }));
  });
}

}  // namespace

void bind_processing(nb::module_& module) {
  bind_values(module);
  bind_files(module);
  bind_images(module);
  bind_boxes(module);
  bind_audio(module);
}

}  // namespace ferrule::python
