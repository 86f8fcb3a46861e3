// The structure of a function: scopes, declarations, labels and guards.
#include "gpu/ptx/decoder.h"

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/step.h"

namespace rankle::ptx {
namespace {

constexpr size_t kDeepestScope = 256;

void reach_not_modelled(Step& step, const Instruction& instruction) {
  throw Stop{Status::kUnsupported, step.machine.code.not_modelled[instruction.immediate], first_lane(step.mask)};
}

void decode_statement(Decoder& decoder, Statement& statement) {
  for (const auto family :
       {decode_move, decode_memory, decode_compare, decode_convert, decode_warp, decode_control, decode_atomic,
        decode_matrix, decode_mbarrier, decode_texture, decode_wmma, decode_float, decode_integer, decode_bits}) {
    if (family(decoder, statement)) return statement.expect_all_taken();
  }
  throw NotModelled("");
}

}  // namespace

Function Decoder::decode() {
  function_.entry = code().size();
  scopes_.emplace_back();
  declare_signature();
  while (!lexer_.at_end()) {
    temporaries_used_ = 0;
    if (lexer_.accept("{")) {
      if (scopes_.size() > kDeepestScope) throw Malformed("blocks are nested too deeply");
      scopes_.emplace_back();
    } else if (lexer_.accept("}")) {
      close_scope();
    } else if (lexer_.peek().starts_with('.')) {
      decode_directive();
    } else if (lexer_.accept("@")) {
      const bool negated = lexer_.accept("!");
      const Operand guard{.text = lexer_.name(), .negated = negated};
      decode_instruction(lexer_.name(), guard);
    } else if (!lexer_.accept(";")) {
      const std::string_view name = lexer_.name();
      lexer_.accept(":") ? decode_label(name) : decode_instruction(name, std::nullopt);
    }
  }
  if (scopes_.size() != 1) throw Malformed("a `{` is never closed");
  if (!scopes_[0].jumps.empty()) throw Malformed("the label " + quoted(scopes_[0].jumps[0].label) + " is not defined");
  emit(Control::kReturn);
  if (text_.is_kernel && linker_.output().functions.empty()) invariants_.hoist(linker_.output());
  function_.local_bytes = local_bytes_;
  return std::move(function_);
}

void Decoder::declare_signature() {
  uint64_t kernel_bytes = 0;
  for (const Declaration& parameter : text_.parameters) {
    if (parameter.space != Space::kParameter) throw Malformed("parameters in registers are not modelled");
    if (text_.is_kernel) {
      scopes_.back().symbols[parameter.name] = {parameter, place(parameter, kernel_bytes)};
    } else {
      function_.parameters.push_back(declare(parameter));
    }
  }
  parameter_bytes_ = kernel_bytes;
  for (const Declaration& result : text_.results) {
    if (result.space != Space::kParameter) throw Malformed("results in registers are not modelled");
    function_.results.push_back(declare(result));
  }
}

Slot Decoder::declare(Declaration declaration) {
  if (declaration.space == Space::kGlobal || declaration.space == Space::kConstant) {
    throw Malformed("the global " + quoted(declaration.name) + " inside a function is not modelled");
  }
  Slot slot;
  if (declaration.space == Space::kParameter) declaration.space = Space::kLocal;
  if (declaration.space == Space::kLocal) {
    slot = {static_cast<uint32_t>(place(declaration, local_bytes_)), static_cast<uint32_t>(declaration.size)};
    if (local_bytes_ > kLargestStack) throw Malformed("it declares too much local memory");
    function_.local_alignment = std::max<uint64_t>(function_.local_alignment, declaration.alignment);
  }
  const std::string_view name = declaration.name;
  scopes_.back().symbols[name] = {std::move(declaration), slot.offset};
  return slot;
}

void Decoder::close_scope() {
  if (scopes_.size() < 2) throw Malformed("a `}` closes nothing");
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Jump& jump : scope.jumps) {
    if (const auto label = scope.labels.find(jump.label); label != scope.labels.end()) {
      code()[jump.instruction].immediate = label->second;
    } else {
      scopes_.back().jumps.push_back(jump);
    }
  }
}

void Decoder::decode_directive() {
  if (starts_declaration(lexer_.peek())) {
    for (Declaration& declaration : parse_declarations(lexer_)) declare(std::move(declaration));
  } else if (lexer_.accept(".loc")) {
    decode_location();
  } else if (lexer_.accept(".pragma")) {
    lexer_.skip_past(";");
  } else {
    throw Malformed("unknown directive " + quoted(lexer_.peek()));
  }
}

// `.loc file line column`, maybe with `, function_name label+offset, inlined_at file line column`.
void Decoder::decode_location() {
  const auto read = [&] {
    const Location place{linker_.program().file_name(lexer_.integer(), unit()), lexer_.integer()};
    lexer_.integer();
    return place;
  };
  Location location = read();
  if (lexer_.accept(",")) {
    lexer_.skip_past("inlined_at");
    const Location caller = read();
    // The line that calls atomicAdd says more than the line in the toolkit's header.
    if (location.file.find("/include/") != std::string_view::npos) location = caller;
  }
  location_ = linker_.output().locations.size();
  linker_.output().locations.push_back(location);
}

void Decoder::decode_label(std::string_view label) {
  if (lexer_.accept(".branchtargets")) {
    do {
      branch_tables_[label].push_back(lexer_.name());
    } while (lexer_.accept(","));
  } else if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
    lexer_.skip_past(";");
  } else {
    scopes_.back().labels[label] = code().size();
  }
}

// A guard becomes a branch around the instruction, so that only branches need to know of predicates.
void Decoder::decode_instruction(std::string_view name, const std::optional<Operand>& guard) {
  const size_t first = code().size();
  const size_t jumps = scopes_.back().jumps.size();
  const bool is_branch = name == "bra" || name == "bra.uni";
  const std::optional<Row> condition = guard ? find_register(guard->text) : constant(1);
  if (!condition) throw Malformed("the guard of " + quoted(name) + " is not a register");
  const bool negated = guard && guard->negated;
  issue_cycles_ = 1;
  if (is_branch) {
    branch(*condition, lexer_.name());
    code().back().variant = negated;
  } else {
    if (guard) emit(Control::kBranch, {*condition}).variant = !negated;
    const size_t body = statement_begin_ = code().size();
    try {
      Statement statement(name, lexer_);
      decode_statement(*this, statement);
    } catch (const NotModelled& reason) {
      code().resize(body);
      invariants_.forget_from(body);
      scopes_.back().jumps.resize(jumps);
      std::vector<std::string>& messages = linker_.output().not_modelled;
      emit(reach_not_modelled, {}).immediate = messages.size();
      messages.push_back("the instruction " + quoted(name) + " is not modelled");
      if (*reason.what()) messages.back().append(": ").append(reason.what());
    }
    if (guard) code()[first].immediate = code().size();
  }
  lexer_.skip_past(";");
  if (code().size() == first) return;
  code()[first].issued = 1;
  code()[first].issue_cycles = issue_cycles_;
}

Instruction& Decoder::emit(Handler handler, std::initializer_list<Row> rows) {
  Instruction& instruction = code().emplace_back(Instruction{.run = handler, .location = location_});
  std::copy(rows.begin(), rows.end(), instruction.rows.begin());
  return instruction;
}

Instruction& Decoder::emit(Control control, std::initializer_list<Row> rows) {
  Instruction& instruction = emit(nullptr, rows);
  instruction.control = control;
  return instruction;
}

Row Decoder::compute(Handler handler, std::initializer_list<Row> sources) {
  const Row result = temporary();
  std::copy(sources.begin(), sources.end(), emit(handler, {result}).rows.begin() + 1);
  return result;
}

void Decoder::emit_plain(Handler handler, const Statement& statement, std::initializer_list<Type> sources) {
  statement.expect_operands(sources.size() + 1);
  decltype(Instruction::rows) rows{destination(statement[0])};
  for (size_t index = 1; index < statement.size(); ++index) {
    rows[index] = source(statement[index], sources.begin()[index - 1]);
  }
  emit(handler, {}).rows = rows;
}

void Decoder::branch(Row condition, std::string_view label) {
  scopes_.back().jumps.push_back({code().size(), label});
  emit(Control::kBranch, {condition});
}

std::vector<std::string_view> Decoder::branch_targets(std::string_view label) {
  const auto table = branch_tables_.find(label);
  if (table == branch_tables_.end()) throw NotModelled(quoted(label) + " is not a list of targets");
  return table->second;
}

}  // namespace rankle::ptx
