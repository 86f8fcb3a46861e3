#include "gpu/ptx/program.h"

#include <charconv>
#include <cstring>
#include <utility>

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

template <class Map>
const typename Map::mapped_type* find_from(const Map& map, std::string_view name, Unit from) {
  const auto* own = find_in(map, std::pair(from, name));
  return own ? own : find_in(map, std::pair(kAllUnits, name));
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
    const std::vector<Kernel> in_machine_code = std::exchange(image_.kernels, {});
    if (!image_.ptx.empty()) parse_text();
    add_machine_code(in_machine_code);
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
    const Linkage linkage = parse_linkage(lexer);
    if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
      parse_function(lexer, linkage);
    } else if (starts_declaration(lexer.peek())) {
      for (Declaration& declaration : parse_declarations(lexer)) add_variable(std::move(declaration), linkage);
    } else {
      parse_directive(lexer);
    }
  }
}

Program::Linkage Program::parse_linkage(Lexer& lexer) {
  if (lexer.accept(".extern")) return Linkage::kExternal;
  if (lexer.accept(".weak") || lexer.accept(".common")) return Linkage::kWeak;
  return lexer.accept(".visible") ? Linkage::kVisible : Linkage::kInternal;
}

// The name under which a definition is kept, or nothing if an earlier one stands.
std::optional<Program::Name> Program::define(std::string_view name, Linkage linkage) {
  const Name full{linkage == Linkage::kInternal ? unit_ : kAllUnits, name};
  const auto [entry, is_new] = linkages_.try_emplace(full, linkage);
  if (is_new) return full;
  if (linkage == Linkage::kWeak) return std::nullopt;
  if (std::exchange(entry->second, linkage) != Linkage::kWeak) throw Malformed(quoted(name) + " is defined twice");
  return full;
}

void Program::add_machine_code(const std::vector<Kernel>& kernels) {
  for (const Kernel& kernel : kernels) {
    if (!kernel_functions_.contains(kernel.name)) image_.kernels.push_back(kernel);
  }
  for (const CubinVariable& variable : image_.variables) {
    if (variables_.contains(variable.name)) continue;
    add_variable({.space = Space::kGlobal,
                  .name = variable.name,
                  .size = variable.size,
                  .alignment = 16,
                  .initial = variable.initial},
                 Linkage::kWeak);
  }
}

void Program::parse_directive(Lexer& lexer) {
  const std::string_view directive = lexer.next();
  if (directive == ".version") {
    lexer.next();
    ++unit_;
  } else if (directive == ".target") {
    do {
      const std::string_view target = lexer.name();
      if (target.starts_with("sm_") && architecture_ == 0) {
        std::from_chars(target.begin() + 3, target.end(), architecture_);
      }
    } while (lexer.accept(","));
  } else if (directive == ".address_size") {
    if (lexer.integer() != 64) throw Malformed("only PTX with 64-bit addresses can run");
  } else if (directive == ".file") {
    const uint64_t index = lexer.integer();
    const std::string_view name = lexer.next();
    files_[{unit_, index}] = name.substr(1, name.size() - 2);
    while (lexer.accept(",")) lexer.next();
  } else if (directive == ".section") {
    while (lexer.peek() != "{") lexer.next();
    lexer.block();
  } else if (directive == ".pragma" || directive == ".alias") {
    lexer.skip_past(";");
  } else {
    throw Malformed("expected a directive, found " + quoted(directive));
  }
}

void Program::parse_function(Lexer& lexer, Linkage linkage) {
  FunctionText function{.unit = unit_, .is_kernel = lexer.next() == ".entry", .results = parse_parameter_list(lexer)};
  function.name = lexer.name();
  function.parameters = parse_parameter_list(lexer);
  const uint32_t max_threads = parse_tuning(lexer);
  if (lexer.accept(";")) return;
  function.body = lexer.block();
  const std::optional<Name> name = define(function.name, linkage);
  if (!name) return;
  function_indices_[*name] = functions_.size();
  if (function.is_kernel) {
    kernel_functions_[function.name] = functions_.size();
    add_kernel(function, max_threads);
  }
  functions_.push_back(std::move(function));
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

void Program::add_variable(Declaration declaration, Linkage linkage) {
  const std::string_view name = declaration.name;
  if (linkage == Linkage::kExternal) {
    if (declaration.space != Space::kShared) return;
    linkage = Linkage::kWeak;  // Dynamic shared memory, unless a unit defines it.
  }
  const std::optional<Name> full = define(name, linkage);
  if (!full) return;
  uint64_t offset = 0;
  if (declaration.space == Space::kGlobal || declaration.space == Space::kConstant) {
    offset = place(declaration, globals_bytes_);
    variables_[name] = {std::string(name), offset, declaration.size};
  } else if (declaration.space != Space::kShared) {
    throw Malformed(quoted(name) + " must be declared inside a function");
  }
  declarations_[*full] = {std::move(declaration), unit_, offset};
}

const Kernel* Program::find_kernel(std::string_view name) const {
  const uint32_t* index = find_in(kernel_indices_, name);
  return index ? &image_.kernels[*index] : nullptr;
}

std::optional<uint32_t> Program::find_function(std::string_view name, Unit from) const {
  const uint32_t* index = find_from(function_indices_, name, from);
  return index ? std::optional(*index) : std::nullopt;
}

const ModuleVariable* Program::find_declaration(std::string_view name, Unit from) const {
  return find_from(declarations_, name, from);
}

const Variable* Program::find_variable(std::string_view name) const { return find_in(variables_, name); }

std::string_view Program::file_name(uint64_t index, Unit unit) const {
  const std::string_view* name = find_in(files_, std::pair(unit, index));
  return name ? *name : std::string_view();
}

// A symbol that no unit defines gives a null pointer, so that its use is a fault.
uint64_t Program::address_of(const Relocation& relocation, Unit from, const std::byte* globals) const {
  if (const auto function = find_function(relocation.symbol, from)) return kFunctionWindow + *function;
  const ModuleVariable* variable = find_declaration(relocation.symbol, from);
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
      const uint64_t address = address_of(relocation, variable.unit, globals) >> (8 * relocation.first_byte);
      std::memcpy(storage + relocation.offset, &address, relocation.bytes);
    }
  }
}

const Executable& Program::executable(const Kernel& kernel) {
  if (const Executable* known = find_in(executables_, kernel.name)) return *known;
  const uint32_t* function = find_in(kernel_functions_, kernel.name);
  if (!function)
    throw Malformed(
        "it has machine code but no PTX; add to its nvcc command: -gencode arch=compute_80,code=compute_80");
  return executables_[kernel.name] = Linker(*this).link(*function);
}

}  // namespace rankle::ptx
