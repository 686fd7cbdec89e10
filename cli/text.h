// Output for people.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/tensor_info.h"

#include "ferrule/model.h"
#include "tensor/output_folder.h"

namespace ferrule::cli {

/// Errors and warnings go to standard error.
void print_error(std::string_view message);
void print_warning(std::string_view message);
void warn_of_renamed(std::span<const OutputFolder::Renamed> files);

/// With fewer decimals for longer times.
std::string format_ms(double milliseconds);
/// "3.4 MiB"
std::string format_bytes(size_t bytes);
/// "300.8 M"
std::string format_count(double count);
/// "0-3, 7", from numbers in rising order.
std::string format_ranges(std::span<const int> numbers);
/// "int8[1, 10], scale 0.00390625, zero point -128", with `dimensions` in place of the shape.
std::string format_type(const TensorInfo& info, const Index& dimensions);

std::string join(std::span<const std::string> pieces, std::string_view separator = ", ");

using TextRows = std::vector<std::vector<std::string>>;

/// Prints indented rows in columns. `alignment` has '<' (left) or '>' (right) for each column.
void print_table(std::string_view alignment, const TextRows& rows);

/// "sequence", "labels" and so on, for a value that is no plain tensor; else empty.
std::string_view kind_of(const TensorSpec& spec);

}  // namespace ferrule::cli
