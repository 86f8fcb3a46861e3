#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace rankle::world {

// Builds a short string on the stack, for code that may not allocate. What does not fit is cut off.
template <uint32_t kCapacity = 512>
class Text {
 public:
  template <class... Parts>
  explicit Text(const Parts&... parts) {
    chars_[0] = '\0';
    ((*this << parts), ...);
  }

  Text& operator<<(std::string_view part) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(part.size(), kCapacity - 1 - size_));
    std::copy_n(part.data(), count, chars_ + size_);
    truncate(size_ + count);
    return *this;
  }

  template <std::integral Number>
  Text& operator<<(Number number) {
    char digits[20];
    char* first = digits + sizeof digits;
    auto rest = static_cast<uint64_t>(number);
    if constexpr (std::signed_integral<Number>) {
      if (number < 0) *this << "-", rest = 0 - rest;
    }
    do *--first = static_cast<char>('0' + rest % 10);
    while ((rest /= 10) != 0);
    return *this << std::string_view(first, digits + sizeof digits);
  }

  void truncate(uint32_t size) { chars_[size_ = size] = '\0'; }
  uint32_t size() const { return size_; }
  const char* c_str() const { return chars_; }
  // The bound lets GCC see that a copy of it stays within the array.
  std::string_view view() const { return {chars_, std::min(size_, kCapacity - 1)}; }
  operator std::string_view() const { return view(); }  // NOLINT(google-explicit-constructor)

 private:
  uint32_t size_ = 0;
  char chars_[kCapacity];
};

}  // namespace rankle::world
