// The exceptions used inside the interpreter. ptx.cpp turns them into results.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace rankle::ptx {

// An image or PTX text that breaks its format's rules.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An instruction that cannot be decoded. The kernel still runs until a thread reaches it.
struct NotModelled : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 100;
  return std::string("`").append(text.substr(0, kLongest)).append(text.size() > kLongest ? "...`" : "`");
}

}  // namespace rankle::ptx
