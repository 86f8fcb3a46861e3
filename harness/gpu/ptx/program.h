// The index of a module: its functions and variables. Bodies stay text until a kernel that needs them is used.
#pragma once

#include <map>
#include <unordered_map>

#include "gpu/ptx/declaration.h"
#include "gpu/ptx/executable.h"
#include "gpu/ptx/image.h"

namespace rankle::ptx {

// One file that was compiled, counted from 1. Its names are its own unless they are `.visible`, `.weak` or `.common`.
using Unit = uint32_t;
inline constexpr Unit kAllUnits = 0;

struct FunctionText {
  std::string_view name;
  Unit unit = kAllUnits;
  bool is_kernel = false;
  std::vector<Declaration> parameters, results;
  std::string_view body;
};

struct ModuleVariable {
  Declaration declaration;
  Unit unit = kAllUnits;
  uint64_t offset = 0;  // In the globals, unless it is shared memory.
};

class Program {
 public:
  Program(const void* image, size_t size);
  Program(const Program&) = delete;  // Names are views of the text that it owns.
  Program& operator=(const Program&) = delete;

  const std::string& error() const { return error_; }
  uint32_t architecture() const { return architecture_; }
  const std::vector<Kernel>& kernels() const { return image_.kernels; }
  const std::vector<FunctionText>& functions() const { return functions_; }
  uint64_t globals_bytes() const { return globals_bytes_; }

  const Kernel* find_kernel(std::string_view name) const;
  std::optional<uint32_t> find_function(std::string_view name, Unit from) const;
  const ModuleVariable* find_declaration(std::string_view name, Unit from) const;
  const Variable* find_variable(std::string_view name) const;
  std::string_view file_name(uint64_t index, Unit unit) const;

  void initialize_globals(std::byte* globals) const;

  // Decodes the kernel at the first call. Throws Malformed.
  const Executable& executable(const Kernel& kernel);

 private:
  enum class Linkage : uint8_t { kInternal, kExternal, kWeak, kVisible };
  using Name = std::pair<Unit, std::string_view>;

  void parse_text();
  static Linkage parse_linkage(Lexer& lexer);
  void parse_directive(Lexer& lexer);
  void parse_function(Lexer& lexer, Linkage linkage);
  std::optional<Name> define(std::string_view name, Linkage linkage);
  void add_machine_code(const std::vector<Kernel>& kernels);
  void add_kernel(const FunctionText& function, uint32_t max_threads);
  void add_variable(Declaration declaration, Linkage linkage);
  uint64_t address_of(const Relocation& relocation, Unit from, const std::byte* globals) const;

  Image image_;
  std::string error_;
  uint32_t architecture_ = 0;
  uint64_t globals_bytes_ = 0;
  std::vector<FunctionText> functions_;
  Unit unit_ = kAllUnits;  // That is being parsed.
  std::map<Name, Linkage> linkages_;
  std::map<Name, uint32_t> function_indices_;
  std::unordered_map<std::string_view, uint32_t> kernel_indices_;
  std::map<Name, ModuleVariable> declarations_;
  std::map<std::string_view, Variable> variables_;
  std::map<std::pair<Unit, uint64_t>, std::string_view> files_;
  std::map<std::string_view, uint32_t> kernel_functions_;  // In `functions_`.
  std::map<std::string, Executable> executables_;
};

}  // namespace rankle::ptx
