#include "gpu/ptx/program.h"

#include <charconv>
#include <cstring>

#include "gpu/ptx/errors.h"
#include "gpu/ptx/linker.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kLargestParameters = 32764;  // CUDA programming guide, "__global__ Function Parameters".

template <class Map, class Key>
const typename Map::mapped_type* find_in(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

std::vector<Declaration> parse_parameter_list(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    parameters.push_back(parse_parameter(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

// Reads the directives between a function's parameters and its body. Returns the limit on threads, or 0.
uint32_t parse_tuning(Lexer& lexer) {
  uint32_t max_threads = 0;
  while (lexer.peek().starts_with('.')) {
    const std::string_view directive = lexer.next();
    if (directive == ".pragma") lexer.skip_past(";");
    uint32_t product = 1;
    while (is_number(lexer.peek())) {
      product *= lexer.integer();
      lexer.accept(",");
    }
    if (directive == ".maxntid" || directive == ".reqntid") max_threads = product;
  }
  return max_threads;
}

}  // namespace

Program::Program(const void* image, size_t size) {
  try {
    image_ = read_image(image, size);
    if (!image_.ptx.empty()) parse_text();
    for (const CubinVariable& variable : image_.variables) {
      add_variable({.space = Space::kGlobal,
                    .name = variable.name,
                    .size = variable.size,
                    .alignment = 16,
                    .initial = variable.initial});
    }
    for (uint32_t index = 0; index < image_.kernels.size(); ++index)
      kernel_indices_[image_.kernels[index].name] = index;
  } catch (const std::exception& error) {
    error_ = error.what();
    kernel_indices_.clear();
    image_.kernels.clear();
    declarations_.clear();
    variables_.clear();
    globals_bytes_ = 0;
  }
}

void Program::parse_text() {
  Lexer lexer(image_.ptx);
  if (lexer.peek() != ".version") throw Malformed("the image is not a fat binary, a cubin or PTX");
  while (!lexer.at_end()) {
    const bool is_external = lexer.accept(".extern");
    if (!starts_declaration(lexer.peek())) {
      parse_directive(lexer);
      continue;
    }
    for (Declaration& declaration : parse_declarations(lexer)) {
      if (!is_external || declaration.space == Space::kShared) add_variable(std::move(declaration));
    }
  }
}

void Program::parse_directive(Lexer& lexer) {
  const std::string_view directive = lexer.next();
  if (directive == ".entry" || directive == ".func") {
    parse_function(lexer, directive == ".entry");
  } else if (directive == ".version") {
    lexer.next();
  } else if (directive == ".target") {
    do {
      const std::string_view target = lexer.name();
      if (target.starts_with("sm_")) std::from_chars(target.begin() + 3, target.end(), architecture_);
    } while (lexer.accept(","));
  } else if (directive == ".address_size") {
    if (lexer.integer() != 64) throw Malformed("only PTX with 64-bit addresses can run");
  } else if (directive == ".file") {
    const uint64_t index = lexer.integer();
    const std::string_view name = lexer.next();
    files_[index] = name.substr(1, name.size() - 2);
    while (lexer.accept(",")) lexer.next();
  } else if (directive == ".section") {
    while (lexer.peek() != "{") lexer.next();
    lexer.block();
  } else if (directive == ".pragma" || directive == ".alias") {
    lexer.skip_past(";");
  } else if (directive != ".visible" && directive != ".weak" && directive != ".common") {
    throw Malformed("expected a directive, found " + quoted(directive));
  }
}

void Program::parse_function(Lexer& lexer, bool is_kernel) {
  FunctionText function{.is_kernel = is_kernel, .results = parse_parameter_list(lexer)};
  function.name = lexer.name();
  function.parameters = parse_parameter_list(lexer);
  const uint32_t max_threads = parse_tuning(lexer);
  if (!lexer.accept(";")) function.body = lexer.block();

  const auto [entry, is_new] = function_indices_.try_emplace(function.name, functions_.size());
  if (is_new) functions_.emplace_back();
  FunctionText& known = functions_[entry->second];
  if (!known.body.empty()) {
    if (!function.body.empty()) throw Malformed(quoted(function.name) + " is defined twice");
    return;
  }
  if (is_kernel && !function.body.empty()) add_kernel(function, max_threads);
  known = std::move(function);
}

void Program::add_kernel(const FunctionText& function, uint32_t max_threads) {
  Kernel kernel{.name = std::string(function.name), .max_threads = max_threads, .has_ptx = true};
  uint64_t used = 0;
  for (const Declaration& parameter : function.parameters) {
    kernel.parameters.push_back({static_cast<uint32_t>(place(parameter, used)), static_cast<uint32_t>(parameter.size)});
  }
  if (used > kLargestParameters) throw Malformed("the parameters of " + quoted(function.name) + " are too large");
  kernel.parameter_bytes = used;
  image_.kernels.push_back(std::move(kernel));
}

void Program::add_variable(Declaration declaration) {
  const std::string_view name = declaration.name;
  uint64_t offset = 0;
  if (declaration.space == Space::kGlobal || declaration.space == Space::kConstant) {
    offset = place(declaration, globals_bytes_);
    variables_[name] = {std::string(name), offset, declaration.size};
  } else if (declaration.space != Space::kShared) {
    throw Malformed(quoted(name) + " must be declared inside a function");
  }
  declarations_[name] = {std::move(declaration), offset};
}

const Kernel* Program::find_kernel(std::string_view name) const {
  const uint32_t* index = find_in(kernel_indices_, name);
  return index ? &image_.kernels[*index] : nullptr;
}

std::optional<uint32_t> Program::find_function(std::string_view name) const {
  const uint32_t* index = find_in(function_indices_, name);
  return index ? std::optional(*index) : std::nullopt;
}

const ModuleVariable* Program::find_declaration(std::string_view name) const { return find_in(declarations_, name); }

const Variable* Program::find_variable(std::string_view name) const { return find_in(variables_, name); }

std::string_view Program::file_name(uint64_t index) const {
  const std::string_view* name = find_in(files_, index);
  return name ? *name : std::string_view();
}

// A symbol of another module gives a null pointer, so that its use is a fault.
uint64_t Program::address_of(const Relocation& relocation, const std::byte* globals) const {
  if (const auto function = find_function(relocation.symbol)) return kFunctionWindow + *function;
  const ModuleVariable* variable = find_declaration(relocation.symbol);
  if (!variable || variable->declaration.space == Space::kShared) return 0;
  const bool is_offset = variable->declaration.space == Space::kConstant && !relocation.generic;
  return (is_offset ? 0 : reinterpret_cast<uint64_t>(globals)) + variable->offset + relocation.addend;
}

void Program::initialize_globals(std::byte* globals) const {
  if (globals_bytes_ == 0) return;
  std::memset(globals, 0, globals_bytes_);
  for (const auto& [name, variable] : declarations_) {
    if (variable.declaration.space == Space::kShared) continue;
    std::byte* storage = globals + variable.offset;
    std::memcpy(storage, variable.declaration.initial.data(), variable.declaration.initial.size());
    for (const Relocation& relocation : variable.declaration.relocations) {
      const uint64_t address = address_of(relocation, globals) >> (8 * relocation.first_byte);
      std::memcpy(storage + relocation.offset, &address, relocation.bytes);
    }
  }
}

const Executable& Program::executable(const Kernel& kernel) {
  if (const Executable* known = find_in(executables_, kernel.name)) return *known;
  const auto function = find_function(kernel.name);
  if (!function)
    throw Malformed("it has machine code but no PTX; build it with -gencode arch=compute_80,code=compute_80");
  return executables_[kernel.name] = Linker(*this).link(*function);
}

}  // namespace rankle::ptx
