#include "bench_stream.h"

#include <string>

#include "command.h"
#include "text.h"

namespace ferrule::cli {

VariedAxis parse_varied_axis(std::string_view text) {
  constexpr int kLongest = 1 << 30;
  constexpr int kMostCalls = 10'000;
  // An input's name may hold either separator, so the last ones count.
  const size_t equals = text.rfind('=');
  const std::vector<std::string_view> range = split(text.substr(equals + 1), ':');
  if (equals == std::string_view::npos || range.size() < 2 || range.size() > 3) {
    fail(ErrorCode::invalid_argument, "{} is not [INPUT:]AXIS=FIRST:LAST[:STEP], such as 1=8:64",
         quote(text));
  }
  const std::string_view place = text.substr(0, equals);
  const size_t colon = place.rfind(':');
  VariedAxis varied{std::string(colon == std::string_view::npos ? "" : place.substr(0, colon)),
                    number_in(place.substr(colon + 1), 0, kMaxRank - 1)};
  const int first = number_in(range[0], 0, kLongest);
  const int last = number_in(range[1], first, kLongest);
  const int step = range.size() == 3 ? number_in(range[2], 1, kLongest) : 1;
  if ((last - first) / step >= kMostCalls) {
    fail(ErrorCode::invalid_argument, "{} makes more than {} calls", quote(text), kMostCalls);
  }
  for (int64_t each = first; each <= last; each += step) varied.dimensions.push_back(each);
  return varied;
}

void vary_shapes(std::vector<TensorSpec>& inputs, const VariedAxis& varied, size_t call) {
  bool is_varied = false;
  for (TensorSpec& input : inputs) {
    if (!varied.input.empty() && input.name != varied.input) continue;
    if (varied.axis >= input.shape_signature.rank() || input.shape_signature[varied.axis] >= 0)
      continue;
    Index extents = input.info.shape.extents();
    extents[varied.axis] = varied.dimensions[call];
    input.info.shape = Shape(extents);
    is_varied = true;
  }
  if (is_varied) return;
  fail(ErrorCode::invalid_argument, "cannot vary axis {}, since no input{} leaves it free",
       varied.axis, varied.input.empty() ? "" : " called " + quote(varied.input));
}

Json stream_json(const BenchResult& result) {
  if (!result.stream) return {};
  return Json::Object{{"calls", result.stream->calls},
                      {"new_ms", result.stream->new_ms},
                      {"repeat_ms", result.stream->repeat_ms},
                      {"bind_ms", result.stream->bind_ms},
                      {"max_bind_ms", result.stream->max_bind_ms}};
}

void print_streams(std::span<const BenchResult> results) {
  std::vector<std::vector<std::string>> rows = {
      {"backend", "threads", "calls", "new shape", "repeated", "median bind", "slowest bind"}};
  for (const BenchResult& result : results) {
    if (!result.stream) return;
    const StreamTiming& stream = *result.stream;
    rows.push_back({result.backend, std::to_string(result.threads), std::to_string(stream.calls),
                    format_ms(stream.new_ms), format_ms(stream.repeat_ms),
                    format_ms(stream.bind_ms), format_ms(stream.max_bind_ms)});
  }
  fmt::print("\nMilliseconds for each call of the stream\n");
  print_table("<>>>>>>", rows);
}

}  // namespace ferrule::cli
