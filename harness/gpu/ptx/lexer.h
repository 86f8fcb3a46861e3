// Splits PTX text into tokens.
#pragma once

#include <cstdint>
#include <string_view>

namespace rankle::ptx {

// A token is a word (`%r1`, `ld.global.f32`, `0f3F800000`), one directive (`.reg`), a string with its quotes, or one
// other character. It is empty at the end of the text. Every method may throw Malformed.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { advance(); }

  std::string_view peek() const { return token_; }
  bool at_end() const { return token_.empty(); }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  uint64_t integer();

  // Each of these starts at the token that peek() gives.
  void skip_past(std::string_view token);
  std::string_view block();  // From `{` to its `}`. Much faster than reading its tokens.

 private:
  void advance();
  bool skip_comment();
  void skip_string();
  void skip_word();
  [[noreturn]] void fail(std::string_view expected) const;

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;
};

bool is_number(std::string_view token);
bool is_name(std::string_view token);
uint64_t parse_integer(std::string_view token);

}  // namespace rankle::ptx
