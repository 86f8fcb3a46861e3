#pragma once

#include <string_view>

namespace rankle::protocol {

// Whether this file is a sanitizer's shared runtime. It must be loaded before rankle's, to see the program's calls.
constexpr bool is_sanitizer_library(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.starts_with("libtsan.") || path.starts_with("libasan.") || path.starts_with("liblsan.") ||
         path.starts_with("libclang_rt.");
}

// Follows Settings::socket_prefix in the abstract address at which the keeper names places in the program. A request is
// kCodeRequest or kDataRequest, a decimal offset, a space and the module's path.
constexpr std::string_view kSymbolService = "-symbols";
constexpr char kCodeRequest = 'C';
constexpr char kDataRequest = 'D';

// Of the evidence that follows the two accesses of a race.
constexpr std::string_view kOriginLabel = "created it";

}  // namespace rankle::protocol
