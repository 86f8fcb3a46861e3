// The part of the decoder that turns operands into rows.
#include <charconv>

#include "gpu/ptx/decoder.h"
#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

void frame_address(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.frame.local_begin);
}

void dynamic_shared_address(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.machine.code.dynamic_shared_offset);
}

Row add_offset(Decoder& decoder, Row base, uint64_t offset) {
  if ((base & kConstantRow) != 0)
    return decoder.constant(decoder.linker().output().constants[base & ~kConstantRow][0] + offset);
  return offset == 0 ? base : decoder.compute(add_integers(), {base, decoder.constant(offset)});
}

}  // namespace

Row Decoder::source(const Operand& operand, Type type) {
  if (operand.form == Operand::Form::kList && operand.items.size() == 1) return source(operand.items[0], type);
  if (operand.form != Operand::Form::kPlain) throw NotModelled("an operand has the wrong form");
  if (is_number(operand.text)) return constant(parse_literal(operand.text, operand.negated, type) + operand.offset);
  const std::optional<Row> row = find_register(operand.text);
  const Row value = add_offset(*this, row ? *row : symbol_value(operand.text), operand.offset);
  if (!operand.negated) return value;
  if (type != kPredicate) throw NotModelled("an operand is negated");
  return compute(lanewise([](bool a) { return !a; }), {value});
}

Row Decoder::destination(const Operand& operand) {
  if (operand.form == Operand::Form::kList && operand.items.size() == 1) return destination(operand.items[0]);
  if (operand.text == "_") return temporary();
  const std::optional<Row> row = operand.form == Operand::Form::kPlain ? find_register(operand.text) : std::nullopt;
  if (!row) throw NotModelled("the destination " + quoted(operand.text) + " is not a scalar register");
  invariants_.note_written(*row);
  return *row;
}

Address Decoder::address(const Operand& operand, Space space) {
  if (operand.form != Operand::Form::kAddress) throw NotModelled("an operand is not an address");
  if (const auto variable = find_variable(operand.text)) {
    Address found = address_of(*variable);
    found.offset += operand.offset;
    return found;
  }
  // The parameters of a device function live in its frame.
  if (space == Space::kParameter && !text_.is_kernel) space = Space::kLocal;
  return {space, source({.text = operand.text, .negated = operand.negated}), operand.offset};
}

Row Decoder::full_address(const Operand& operand, Space& space) {
  const Address found = address(operand, space);
  space = found.space;
  return add_offset(*this, found.base, found.offset);
}

Slot Decoder::slot(const Operand& operand) {
  const auto variable = find_variable(operand.text);
  if (!variable || variable->declaration.space != Space::kLocal) {
    throw NotModelled(quoted(operand.text) + " is not in the parameter space");
  }
  return {static_cast<uint32_t>(variable->offset), static_cast<uint32_t>(variable->declaration.size)};
}

bool Decoder::is_register(const Operand& operand) { return find_register(operand.text).has_value(); }

bool Decoder::is_predicate(const Operand& operand) {
  const std::optional<Row> row = find_register(operand.text);
  return row && predicates_.contains(*row);
}

Row Decoder::temporary() {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(function_.rows++);
  return temporaries_[temporaries_used_++];
}

Row Decoder::carry() {
  if (!carry_) carry_ = function_.rows++;
  return *carry_;
}

void Decoder::move(Row to, Row from) {
  emit(lanewise([](uint64_t a) { return a; }), {to, from});
  invariants_.propose({code().size() - 1, 0, from});
}

void Decoder::deliver(Row to, Row from) {
  const bool is_fresh = code().size() > statement_begin_ && code().back().rows[0] == from &&
                        std::ranges::find(temporaries_, from) != temporaries_.end();
  is_fresh ? void(code().back().rows[0] = to) : move(to, from);
}

std::optional<Row> Decoder::find_register(std::string_view name) {
  // `.reg .b32 %r<9>` declares %r0 to %r8.
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  uint64_t number = UINT64_MAX;
  std::from_chars(name.begin() + prefix.size(), name.end(), number);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto row = scope->rows.find(name); row != scope->rows.end()) return row->second;
    auto symbol = scope->symbols.find(name);
    if (symbol == scope->symbols.end()) {
      symbol = scope->symbols.find(prefix);
      if (symbol == scope->symbols.end() || number >= symbol->second.declaration.register_count) continue;
    }
    const Declaration& declaration = symbol->second.declaration;
    if (declaration.space != Space::kRegister || declaration.size != declaration.type.bytes()) return std::nullopt;
    if (declaration.type == kPredicate) predicates_.insert(function_.rows);
    return scope->rows[name] = function_.rows++;
  }
  return std::nullopt;
}

std::optional<Decoder::Symbol> Decoder::find_variable(std::string_view name) {
  if (find_register(name)) return std::nullopt;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto symbol = scope->symbols.find(name); symbol != scope->symbols.end()) return symbol->second;
  }
  const ModuleVariable* variable = linker_.program().find_declaration(name, unit());
  if (!variable) return std::nullopt;
  const Declaration& full = variable->declaration;
  return Symbol{{.space = full.space, .name = full.name, .size = full.size, .alignment = full.alignment},
                variable->offset};
}

Address Decoder::address_of(const Symbol& variable) {
  const Space space = variable.declaration.space;
  switch (space) {
    case Space::kGlobal:
      return {space, window_of(*this, Space::kConstant), variable.offset};
    case Space::kLocal:
      return {space, compute(frame_address, {}), variable.offset};
    case Space::kShared:
      if (variable.declaration.size > 0) return {space, constant(0), linker_.shared_offset(variable.declaration)};
      linker_.align_dynamic_shared(variable.declaration.alignment);
      return {space, compute(dynamic_shared_address, {}), 0};
    case Space::kRegister:
      throw NotModelled(quoted(variable.declaration.name) + " is not a scalar register");
    default:
      return {space, constant(0), variable.offset};
  }
}

Row Decoder::symbol_value(std::string_view name) {
  if (const auto variable = find_variable(name)) {
    const Address found = address_of(*variable);
    return add_offset(*this, found.base, found.offset);
  }
  if (const auto function = linker_.program().find_function(name, unit())) return constant(kFunctionWindow + *function);
  if (const auto special = read_special_register(*this, name)) return *special;
  throw NotModelled(quoted(name) + " is unknown");
}

}  // namespace rankle::ptx
