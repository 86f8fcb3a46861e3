// One instruction as it is written: its opcode, modifiers and operands.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "gpu/ptx/declaration.h"

namespace rankle::ptx {

struct Operand {
  enum class Form : uint8_t {
    kPlain,    // `%r1`, `-5`, `!%p`, `name+4`
    kAddress,  // `[%rd1+8]`, or `[texture, {x, y}]` with its coordinates as items
    kList,     // `{a, b}` or `(a, b)`
    kPair,     // `a|b`
  };

  Form form = Form::kPlain;
  std::string_view text;
  bool negated = false;
  uint64_t offset = 0;
  std::vector<Operand> items;

  // The items of a list or pair, or else this operand alone.
  std::span<const Operand> elements() const {
    return form == Form::kList || form == Form::kPair ? std::span<const Operand>(items) : std::span(this, 1);
  }
};

// Whoever decodes a statement takes each modifier that it understands. One that is left over makes the instruction
// unsupported, so none is ever ignored by accident. Methods throw NotModelled.
class Statement {
 public:
  // Reads from after `name` to before the semicolon.
  Statement(std::string_view name, Lexer& lexer);

  std::string_view opcode() const { return opcode_; }
  size_t size() const { return operands_.size(); }
  const Operand& operator[](size_t index) const;
  void expect_operands(size_t count) const;

  bool take(std::string_view modifier);
  std::optional<size_t> take_one_of(std::initializer_list<std::string_view> modifiers);
  size_t require_one_of(std::initializer_list<std::string_view> modifiers);
  void take_prefixed(std::string_view prefix);
  Type take_type();
  Space take_space();
  bool has_float_type() const;
  bool is_all_taken() const { return modifiers_.empty(); }
  void expect_all_taken() const;

 private:
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  std::vector<Operand> operands_;
};

}  // namespace rankle::ptx
