// Declarations of variables and parameters.
#pragma once

#include <string>
#include <vector>

#include "gpu/ptx/lexer.h"
#include "gpu/ptx/types.h"

namespace rankle::ptx {

enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter, kRegister };

// `name` has no leading dot.
std::optional<Space> parse_space(std::string_view name);

// An initial value that is the address of a variable or function.
struct Relocation {
  uint64_t offset = 0;
  std::string_view symbol;
  uint64_t addend = 0;
  bool generic = false;
  uint32_t first_byte = 0, bytes = 0;  // Which part of the address is stored.
};

struct Declaration {
  Space space = Space::kRegister;
  Type type;
  std::string_view name;
  uint64_t size = 0;  // 0 for `name[]`.
  uint64_t alignment = 1;
  uint64_t register_count = 0;  // For `name<count>`.
  std::string initial;          // The rest is zero.
  std::vector<Relocation> relocations;
};

bool starts_declaration(std::string_view token);

// Reads one parameter, such as `.param .align 8 .b8 name[16]`.
Declaration parse_parameter(Lexer& lexer);

// Reads a whole statement, which may declare several names.
std::vector<Declaration> parse_declarations(Lexer& lexer);

// Makes room for the variable at the end of an area of `used` bytes. Returns its offset.
uint64_t place(const Declaration& variable, uint64_t& used);

}  // namespace rankle::ptx
