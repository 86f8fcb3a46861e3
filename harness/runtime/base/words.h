// Searches in text that call nothing in libc, where a sanitizer could be listening.
#pragma once

#include <algorithm>
#include <string_view>

namespace rankle::runtime {

// What follows the last `part` in `text`. Its data is null if there is none.
inline std::string_view after(std::string_view text, std::string_view part) {
  const auto* found = std::find_end(text.begin(), text.end(), part.begin(), part.end());
  return found == text.end() ? std::string_view() : std::string_view(found + part.size(), text.end());
}

inline bool contains(std::string_view text, std::string_view part) { return after(text, part).data() != nullptr; }

// Removes the first item, and its separator, from `list`.
inline std::string_view take_item(std::string_view& list, char separator) {
  const std::string_view item(list.begin(), std::find(list.begin(), list.end(), separator));
  list.remove_prefix(std::min(list.size(), item.size() + 1));
  return item;
}

// `list` is separated by commas.
inline bool is_listed(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    if (take_item(list, ',') == word) return true;
  }
  return false;
}

}  // namespace rankle::runtime
