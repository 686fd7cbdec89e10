// Dimensions as a part of a cache's key.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "graph/symbolic/dim.h"

namespace ferrule {

/// The bytes of a Dim will not do: with 32-bit addresses, some of them are padding.
inline void append_dims(std::string& key, std::span<const Dim> dims) {
  key += std::to_string(dims.size()) + ':';
  for (const Dim dim : dims) {
    const std::array<uint64_t, 2> words{reinterpret_cast<uintptr_t>(dim.expression()),
                                        static_cast<uint64_t>(dim.example())};
    key.append(reinterpret_cast<const char*>(words.data()), sizeof(words));
  }
}

}  // namespace ferrule
