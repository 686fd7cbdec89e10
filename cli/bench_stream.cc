#include "bench_stream.h"

#include <string>

#include "command.h"
#include "text.h"

namespace ferrule::cli {

VariedAxis parse_varied_axis(std::string_view text) {
  constexpr int64_t kMostCalls = 10'000;
  const std::vector<std::string_view> sides = split(text, '=');
  const std::vector<std::string_view> range = split(sides.back(), ':');
  if (sides.size() != 2 || range.size() < 2 || range.size() > 3) {
    fail(ErrorCode::invalid_argument, "{} is not AXIS=FIRST:LAST[:STEP], such as 1=8:64",
         quote(text));
  }
  VariedAxis varied{number_in(sides[0], 0, kMaxRank - 1)};
  const int64_t first = number_in(range[0], 0);
  const int64_t last = number_in(range[1], static_cast<int>(first));
  const int64_t step = range.size() == 3 ? number_in(range[2], 1) : 1;
  if ((last - first) / step >= kMostCalls) {
    fail(ErrorCode::invalid_argument, "{} makes more than {} calls", quote(text), kMostCalls);
  }
  for (int64_t each = first; each <= last; each += step) varied.dimensions.push_back(each);
  return varied;
}

std::vector<TensorSpec> with_dimension(std::vector<TensorSpec> inputs, int axis,
                                       int64_t dimension) {
  bool is_varied = false;
  for (TensorSpec& input : inputs) {
    if (axis >= input.shape_signature.rank() || input.shape_signature[axis] >= 0) continue;
    Index extents = input.info.shape.extents();
    extents[axis] = dimension;
    input.info.shape = Shape(extents);
    is_varied = true;
  }
  if (!is_varied) {
    fail(ErrorCode::invalid_argument, "cannot vary axis {}, since no input leaves it free", axis);
  }
  return inputs;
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
