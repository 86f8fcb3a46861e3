#include "gpu/ptx/statement.h"

#include <algorithm>

#include "gpu/ptx/errors.h"

namespace rankle::ptx {
namespace {

// This never reads a semicolon, so that the decoder can go on from there.
std::string_view parse_word(Lexer& lexer) {
  if (!is_name(lexer.peek()) && !is_number(lexer.peek())) throw NotModelled("it has " + quoted(lexer.peek()));
  return lexer.next();
}

Operand parse_plain(Lexer& lexer) {
  Operand operand;
  operand.negated = lexer.accept("!") || lexer.accept("-");
  operand.text = parse_word(lexer);
  while (lexer.peek() == "+" || lexer.peek() == "-") {
    const bool negative = (lexer.next() == "-") != lexer.accept("-");
    operand.offset += parse_literal(parse_word(lexer), negative, kB64);
  }
  return operand;
}

void close(Lexer& lexer, std::string_view bracket) {
  if (!lexer.accept(bracket)) throw NotModelled("it has " + quoted(lexer.peek()));
}

std::vector<Operand> parse_list(Lexer& lexer) {
  const std::string_view bracket = lexer.next() == "{" ? "}" : ")";
  std::vector<Operand> items;
  if (lexer.accept(bracket)) return items;
  do {
    items.push_back(parse_plain(lexer));
  } while (lexer.accept(","));
  close(lexer, bracket);
  return items;
}

Operand parse_operand(Lexer& lexer) {
  if (lexer.accept("[")) {
    Operand address = parse_plain(lexer);
    address.form = Operand::Form::kAddress;
    if (lexer.accept(",")) address.items = lexer.peek() == "{" ? parse_list(lexer) : std::vector{parse_plain(lexer)};
    close(lexer, "]");
    return address;
  }
  if (lexer.peek() == "{" || lexer.peek() == "(") return {.form = Operand::Form::kList, .items = parse_list(lexer)};
  Operand first = parse_plain(lexer);
  if (!lexer.accept("|")) return first;
  return {.form = Operand::Form::kPair, .items = {first, parse_plain(lexer)}};
}

}  // namespace

Statement::Statement(std::string_view name, Lexer& lexer) : opcode_(name.substr(0, name.find('.'))) {
  for (name.remove_prefix(opcode_.size()); !name.empty(); name.remove_prefix(modifiers_.back().size() + 1)) {
    modifiers_.push_back(name.substr(1, name.find('.', 1) - 1));
  }
  while (lexer.peek().starts_with('.')) modifiers_.push_back(lexer.next().substr(1));
  if (lexer.peek() == ";") return;
  do {
    operands_.push_back(parse_operand(lexer));
  } while (lexer.accept(","));
  if (lexer.peek() != ";") throw NotModelled("it has " + quoted(lexer.peek()));
}

const Operand& Statement::operator[](size_t index) const {
  if (index >= size()) throw NotModelled("it has too few operands");
  return operands_[index];
}

void Statement::expect_operands(size_t count) const {
  if (size() != count) throw NotModelled("it has " + std::to_string(size()) + " operands");
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<size_t> Statement::take_one_of(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (take(modifier)) return &modifier - modifiers.begin();
  }
  return std::nullopt;
}

size_t Statement::require_one_of(std::initializer_list<std::string_view> modifiers) {
  if (const auto index = take_one_of(modifiers)) return *index;
  throw NotModelled("");
}

void Statement::take_prefixed(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = parse_type(modifier)) {
      take(modifier);
      return *type;
    }
  }
  throw NotModelled("");
}

Space Statement::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto space = parse_space(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::kGeneric;
}

bool Statement::has_float_type() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(),
                     [](std::string_view modifier) { return parse_type(modifier).value_or(kB64).is_float(); });
}

void Statement::expect_all_taken() const {
  if (!modifiers_.empty()) throw NotModelled("it has the modifier " + quoted(modifiers_.front()));
}

}  // namespace rankle::ptx
