// The index of a module: its functions and variables. Bodies stay text until a kernel that needs them is used.
#pragma once

#include <map>
#include <unordered_map>

#include "gpu/ptx/declaration.h"
#include "gpu/ptx/executable.h"
#include "gpu/ptx/image.h"

namespace rankle::ptx {

struct FunctionText {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Declaration> parameters, results;
  std::string_view body;  // Empty if the function is only declared.
};

struct ModuleVariable {
  Declaration declaration;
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
  std::optional<uint32_t> find_function(std::string_view name) const;
  const ModuleVariable* find_declaration(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
  std::string_view file_name(uint64_t index) const;

  void initialize_globals(std::byte* globals) const;

  // Decodes the kernel at the first call. Throws Malformed.
  const Executable& executable(const Kernel& kernel);

 private:
  void parse_text();
  void parse_directive(Lexer& lexer);
  void parse_function(Lexer& lexer, bool is_kernel);
  void add_kernel(const FunctionText& function, uint32_t max_threads);
  void add_variable(Declaration declaration);
  uint64_t address_of(const Relocation& relocation, const std::byte* globals) const;

  Image image_;
  std::string error_;
  uint32_t architecture_ = 0;
  uint64_t globals_bytes_ = 0;
  std::vector<FunctionText> functions_;
  std::unordered_map<std::string_view, uint32_t> function_indices_, kernel_indices_;
  std::map<std::string_view, ModuleVariable> declarations_;
  std::map<std::string_view, Variable> variables_;
  std::map<uint64_t, std::string_view> files_;
  std::map<std::string, Executable> executables_;
};

}  // namespace rankle::ptx
