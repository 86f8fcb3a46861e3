#include "gpu/ptx/declaration.h"

#include <bit>

#include "gpu/ptx/bytes.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kLargestArea = uint64_t{1} << 40;
constexpr uint64_t kLargestAlignment = 1 << 20;

// Reads everything before the name.
Declaration parse_qualifiers(Lexer& lexer) {
  if (!starts_declaration(lexer.peek())) throw Malformed("expected a state space, found " + quoted(lexer.peek()));
  Declaration declaration{.space = parse_space(lexer.next().substr(1)).value_or(Space::kRegister)};
  uint64_t elements = 1;
  bool is_pointer = false;  // What follows `.ptr` describes the memory pointed to.
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next().substr(1);
    if (word == "align") {
      const uint64_t alignment = lexer.integer();
      if (!std::has_single_bit(alignment) || alignment > kLargestAlignment) throw Malformed("an alignment is invalid");
      if (!is_pointer) declaration.alignment = alignment;
    } else if (word == "attribute") {
      lexer.skip_past(")");
    } else if (word == "ptr") {
      is_pointer = true;
    } else if (word == "v2" || word == "v4") {
      elements = word[1] - '0';
    } else if (word == "b128") {
      elements = 2;
    } else if (const auto type = parse_type(word)) {
      declaration.type = *type;
    } else if (!parse_space(word) && word != "texref" && word != "surfref" && word != "samplerref") {
      throw Malformed("unknown qualifier " + quoted(word));
    }
  }
  declaration.size = declaration.type.bytes() * elements;
  declaration.alignment = std::max(declaration.alignment, declaration.size);
  return declaration;
}

void parse_name(Lexer& lexer, Declaration& declaration) {
  declaration.name = lexer.name();
  if (lexer.accept("<")) {
    declaration.register_count = lexer.integer();
    lexer.expect(">");
  }
  while (lexer.accept("[")) {
    const uint64_t length = lexer.peek() == "]" ? 0 : lexer.integer();
    if (__builtin_mul_overflow(declaration.size, length, &declaration.size) || declaration.size > kLargestArea) {
      throw Malformed(quoted(declaration.name) + " is too large");
    }
    lexer.expect("]");
  }
}

// Reads `name+4` or `generic(name)+4`.
Relocation parse_address(Lexer& lexer, const Declaration& declaration) {
  Relocation address{.offset = declaration.initial.size(), .symbol = lexer.name(), .bytes = declaration.type.bytes()};
  if (address.symbol == "generic" && lexer.accept("(")) {
    address.generic = true;
    address.symbol = lexer.name();
    lexer.expect(")");
  }
  if (lexer.accept("+")) address.addend = lexer.accept("-") ? -lexer.integer() : lexer.integer();
  return address;
}

void parse_value(Lexer& lexer, Declaration& declaration) {
  uint64_t bits = 0;
  if (is_name(lexer.peek())) {
    declaration.relocations.push_back(parse_address(lexer, declaration));
  } else {
    const bool negative = lexer.accept("-");
    bits = parse_literal(lexer.next(), negative, declaration.type);
    if (lexer.accept("(")) {  // `0xff00(name)` picks one byte of an address.
      Relocation& address = declaration.relocations.emplace_back(parse_address(lexer, declaration));
      address.first_byte = std::countr_zero(bits) / 8 % 8;
      address.bytes = 1;
      bits = 0;
      lexer.expect(")");
    }
  }
  declaration.initial.append(reinterpret_cast<const char*>(&bits), declaration.type.bytes());
}

void parse_initializer(Lexer& lexer, Declaration& declaration) {
  size_t depth = 0;
  bool nested = false;
  do {
    while (lexer.accept("{")) nested |= ++depth > 1;
    parse_value(lexer, declaration);
    while (depth > 0 && lexer.accept("}")) --depth;
    if (depth > 0) lexer.expect(",");
  } while (depth > 0);
  if (declaration.size == 0) declaration.size = declaration.initial.size();
  if (declaration.initial.size() > declaration.size || (nested && declaration.initial.size() != declaration.size)) {
    throw Malformed("the initial value of " + quoted(declaration.name) + " does not have its size");
  }
}

}  // namespace

std::optional<Space> parse_space(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "const") return Space::kConstant;
  if (name == "shared" || name == "shared::cta") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParameter;
  return std::nullopt;
}

bool starts_declaration(std::string_view token) {
  return token == ".reg" || (token.starts_with('.') && parse_space(token.substr(1)));
}

Declaration parse_parameter(Lexer& lexer) {
  Declaration declaration = parse_qualifiers(lexer);
  parse_name(lexer, declaration);
  return declaration;
}

std::vector<Declaration> parse_declarations(Lexer& lexer) {
  const Declaration qualifiers = parse_qualifiers(lexer);
  std::vector<Declaration> declarations;
  do {
    parse_name(lexer, declarations.emplace_back(qualifiers));
    if (lexer.accept("=")) parse_initializer(lexer, declarations.back());
  } while (lexer.accept(","));
  lexer.expect(";");
  return declarations;
}

uint64_t place(const Declaration& variable, uint64_t& used) {
  const uint64_t offset = align_up(used, variable.alignment);
  if (variable.size > kLargestArea || offset > kLargestArea) throw Malformed(quoted(variable.name) + " is too large");
  used = offset + variable.size;
  return offset;
}

}  // namespace rankle::ptx
