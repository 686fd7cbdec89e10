// How `inspect` and `bench` list the operators that run on another backend.
#pragma once

#include <span>
#include <string_view>

#include "ferrule/bench.h"
#include "json.h"

namespace ferrule::cli {

Json fallbacks_json(std::span<const FallbackOperator> fallbacks);
/// A paragraph for each backend that `owner` leaves operators to, with a line per type and reason.
void print_fallbacks(std::string_view owner, std::span<const FallbackOperator> fallbacks);

}  // namespace ferrule::cli
