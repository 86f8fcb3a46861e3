#include "gpu/ptx/lexer.h"

#include <algorithm>
#include <charconv>

#include "gpu/ptx/errors.h"

namespace rankle::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

bool is_number(std::string_view token) { return !token.empty() && is_digit(token[0]); }
bool is_name(std::string_view token) { return !token.empty() && starts_name(token[0]); }

uint64_t parse_integer(std::string_view token) {
  std::string_view digits = token.ends_with('U') ? token.substr(0, token.size() - 1) : token;
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    const char prefix = digits[1] | 0x20;
    base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : 8;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) throw Malformed("expected an integer, found " + quoted(token));
  return value;
}

std::string_view Lexer::next() {
  if (at_end()) fail("more");
  const std::string_view token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail(quoted(token));
}

std::string_view Lexer::name() {
  if (!is_name(token_)) fail("a name");
  return next();
}

uint64_t Lexer::integer() { return parse_integer(next()); }

void Lexer::skip_past(std::string_view token) {
  while (next() != token) {
  }
}

std::string_view Lexer::block() {
  if (token_ != "{") fail("`{`");
  const size_t begin = position_ - 1;
  for (size_t depth = 1; depth > 0;) {
    const auto* special = std::find_if(text_.begin() + position_, text_.end(),
                                       [](char c) { return c == '{' || c == '}' || c == '/' || c == '"'; });
    if (special == text_.end()) throw Malformed("a `{` is never closed");
    position_ = special - text_.begin();
    if (*special == '"') {
      skip_string();
    } else if (!skip_comment()) {
      depth += (*special == '{') - (*special == '}');
      ++position_;
    }
  }
  const std::string_view text = text_.substr(begin, position_ - begin);
  advance();
  return text;
}

void Lexer::advance() {
  do {
    while (position_ < text_.size() && is_space(text_[position_])) ++position_;
  } while (skip_comment());
  const size_t begin = position_;
  if (begin < text_.size()) {
    const char first = text_[begin];
    if (first == '"') {
      skip_string();
    } else if (starts_name(first) || is_digit(first) || first == '.') {
      skip_word();
    } else {
      ++position_;
    }
  }
  token_ = text_.substr(begin, position_ - begin);
}

bool Lexer::skip_comment() {
  const std::string_view rest = text_.substr(position_);
  if (rest.starts_with("//")) {
    position_ += std::min(rest.find('\n'), rest.size());
    return true;
  }
  if (!rest.starts_with("/*")) return false;
  const size_t end = rest.find("*/", 2);
  if (end == std::string_view::npos) throw Malformed("a comment is never closed");
  position_ += end + 2;
  return true;
}

void Lexer::skip_string() {
  for (++position_; position_ < text_.size(); position_ += text_[position_] == '\\' ? 2 : 1) {
    if (text_[position_] == '"') {
      ++position_;
      return;
    }
  }
  throw Malformed("a string is never closed");
}

void Lexer::skip_word() {
  const size_t begin = position_++;
  const bool directive = text_[begin] == '.';
  while (position_ < text_.size()) {
    const char c = text_[position_];
    const bool exponent_sign = (c == '-' || c == '+') && is_digit(text_[begin]) &&
                               (text_[position_ - 1] | 0x20) == 'e' &&
                               text_.substr(begin, position_ - begin).find_first_of("xXfFdD") == std::string_view::npos;
    if (c == ':' && text_.substr(position_).starts_with("::")) {
      position_ += 2;
    } else if ((starts_name(c) && c != '%') || is_digit(c) || (c == '.' && !directive) || exponent_sign) {
      ++position_;
    } else {
      break;
    }
  }
}

void Lexer::fail(std::string_view expected) const {
  throw Malformed("expected " + std::string(expected) + ", found " +
                  (at_end() ? "the end of the PTX" : quoted(token_)));
}

}  // namespace rankle::ptx
