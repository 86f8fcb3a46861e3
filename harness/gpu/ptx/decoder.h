// Turns the text of one function into instructions. The files in instructions/ decode each family of opcodes with the
// public methods here, which throw NotModelled.
#pragma once

#include "gpu/ptx/errors.h"
#include "gpu/ptx/invariants.h"
#include "gpu/ptx/linker.h"
#include "gpu/ptx/statement.h"

namespace rankle::ptx {

struct Address {
  Space space;
  Row base;
  uint64_t offset;
};

class Decoder {
 public:
  Decoder(Linker& linker, const FunctionText& text) : linker_(linker), text_(text), lexer_(text.body) {}

  // Throws Malformed.
  Function decode();

  Linker& linker() { return linker_; }
  Unit unit() const { return text_.unit; }

  // Operands. Reading one that is not a register or a number emits the steps that compute it.
  Row source(const Operand& operand, Type type = kB64);
  Row destination(const Operand& operand);
  Address address(const Operand& operand, Space space);
  Row full_address(const Operand& operand, Space& space);  // With its offset added. `space` may become more exact.
  Slot slot(const Operand& operand);
  bool is_register(const Operand& operand);
  bool is_predicate(const Operand& operand);
  Row constant(uint64_t bits) { return linker_.constant(bits); }
  Row temporary();  // Lives until the end of the PTX instruction.
  Row carry();      // The flag of add.cc and its kin.

  // The reference is valid until the next step is emitted.
  Instruction& emit(Handler handler, std::initializer_list<Row> rows);
  Instruction& emit(Control control, std::initializer_list<Row> rows = {});
  Row compute(Handler handler, std::initializer_list<Row> sources);  // Into a temporary.
  // Emits `d = handler(a, b, ...)` for a statement whose operands are just those, with sources of these types.
  void emit_plain(Handler handler, const Statement& statement, std::initializer_list<Type> sources);
  void move(Row to, Row from);
  // The same for a value that has no other use. The step that has just computed it then writes to `to`.
  void deliver(Row to, Row from);
  // The step just emitted sets rows[slot] to a value that is the same for a whole launch.
  void note_invariant(uint32_t slot) { invariants_.propose({code().size() - 1, slot}); }
  uint64_t parameter_bytes() const { return parameter_bytes_; }
  void branch(Row condition, std::string_view label);
  std::vector<std::string_view> branch_targets(std::string_view label);
  void set_issue_cycles(uint8_t cycles) { issue_cycles_ = cycles; }

 private:
  struct Symbol {
    Declaration declaration;
    uint64_t offset = 0;  // In the frame, the kernel's parameters or the globals.
  };
  struct Jump {
    size_t instruction;
    std::string_view label;
  };
  struct Scope {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, Row> rows;  // Only registers that are used get one.
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<Jump> jumps;
  };

  // decoder.cpp
  std::vector<Instruction>& code() { return linker_.output().instructions; }
  void declare_signature();
  Slot declare(Declaration declaration);
  void close_scope();
  void decode_directive();
  void decode_location();
  void decode_label(std::string_view label);
  void decode_instruction(std::string_view name, const std::optional<Operand>& guard);

  // operands.cpp
  std::optional<Row> find_register(std::string_view name);
  std::optional<Symbol> find_variable(std::string_view name);
  Address address_of(const Symbol& variable);
  Row symbol_value(std::string_view name);

  Linker& linker_;
  const FunctionText& text_;
  Lexer lexer_;
  Function function_;
  std::vector<Scope> scopes_;
  std::map<std::string_view, std::vector<std::string_view>> branch_tables_;
  std::set<Row> predicates_;
  std::vector<Row> temporaries_;
  size_t temporaries_used_ = 0;
  size_t statement_begin_ = 0;
  std::optional<Row> carry_;
  Invariants invariants_;
  uint64_t local_bytes_ = 0;
  uint64_t parameter_bytes_ = 0;
  uint32_t location_ = 0;
  uint8_t issue_cycles_ = 1;
};

}  // namespace rankle::ptx
