#include "explorer/symbolizer.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

namespace rankle::explorer {
namespace {

using trace::Frame;

std::string text_of(const char* text) { return text == nullptr ? "" : text; }

std::string name_of(Dwarf_Die* scope) {
  Dwarf_Attribute attribute;
  const char* linkage = dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute));
  if (linkage != nullptr) return short_name(linkage);
  const std::string name = text_of(dwarf_diename(scope));
  return name.starts_with("operator") ? name : name.substr(0, name.find('<'));
}

Dwarf_Word number_of(Dwarf_Die* scope, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(scope, name, &attribute), &number);
  return number;
}

std::string file_in(Dwarf_Die* unit, const char* file) {
  Dwarf_Attribute attribute;
  const std::filesystem::path directory = text_of(dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)));
  return file == nullptr ? "" : (directory / file).lexically_normal().string();
}

// The functions, inlined ones too, that hold the address, outermost first. libdw's own search misses member functions
// of local classes, such as lambdas, since their code lies outside the function in which they are declared.
bool find_scopes(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& scopes) {
  Dwarf_Die child;
  for (int status = dwarf_child(parent, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    const bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    if (is_function && dwarf_haspc(&child, address) == 1) {
      scopes.push_back(child);
      find_scopes(&child, address, scopes);
      return true;
    }
    if (tag != DW_TAG_inlined_subroutine && find_scopes(&child, address, scopes)) return true;
  }
  return false;
}

// With DEBUGINFOD_URLS set, libdw's own lookup would ask a server.
int find_local_debuginfo(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base, const char* file,
                         const char* link, GElf_Word crc, char** found) {
  if (getenv("DEBUGINFOD_URLS") != nullptr || is_system_file(text_of(file))) return -1;
  return dwfl_standard_find_debuginfo(module, data, name, base, file, link, crc, found);
}

}  // namespace

bool is_system_file(const std::string& file) {
  for (const char* prefix :
       {"/usr/include/", "/usr/lib/", "/lib/", "/lib64/", "/usr/local/cuda", "/usr/local/include/"}) {
    if (file.starts_with(prefix)) return true;
  }
  // A toolchain may lie anywhere, as conda's does.
  for (const char* part : {"/include/c++/", "/libsanitizer/", "/libstdc++.so", "/libgcc_s.so", "/libgomp.so"}) {
    if (file.find(part) != std::string::npos) return true;
  }
  return false;
}

std::string short_name(const std::string& symbol) {
  std::string mangled = symbol.substr(0, symbol.find_first_of("@."));
  if (!mangled.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                                                    free);
  std::string_view rest = full == nullptr ? mangled.c_str() : full.get();
  std::string name;
  for (int depth = 0; !rest.empty(); rest.remove_prefix(1)) {
    const char c = rest.front();
    if (depth == 0 && rest.starts_with("(anonymous namespace)::")) {
      rest.remove_prefix(22);
    } else if (depth == 0 && name.ends_with("operator") && !std::isalnum(c) && c != '_') {
      const size_t size = rest.starts_with("()") ? 2 : std::max<size_t>(rest.find('('), 1);
      name += rest.substr(0, size);
      rest.remove_prefix(std::min(size, rest.size()) - 1);
    } else if (depth == 0 && rest.starts_with(" const")) {
      rest.remove_prefix(5);
    } else if (c == '<' || c == '(' || c == '[') {
      ++depth;
    } else if (c == '>' || c == ')' || c == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && c == ' ' && rest.size() > 2) {
      name.clear();  // That was the return type.
    } else if (depth == 0) {
      name += c;
    }
  }
  return name;
}

class Symbolizer::Module {
 public:
  explicit Module(const std::string& path) : path_(path), session_(dwfl_begin(&kCallbacks), dwfl_end) {
    if (session_ == nullptr || !std::filesystem::is_regular_file(path)) return;
    module_ = dwfl_report_elf(session_.get(), "", path.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  std::string symbol_at(uint64_t address, bool with_offset = false) {
    if (!symbols_) symbols_ = sorted_symbols();
    const auto after = std::partition_point(symbols_->begin(), symbols_->end(),
                                            [&](const Symbol& symbol) { return symbol.start <= address; });
    if (after == symbols_->begin()) return "";
    const Symbol& symbol = *std::prev(after);
    const uint64_t offset = address - symbol.start;
    if (offset >= symbol.size) return "";
    return short_name(symbol.name) + (with_offset && offset > 0 ? "+" + std::to_string(offset) : "");
  }

  const std::vector<Frame>& frames_at(uint64_t address) {
    auto [entry, is_new] = frames_.try_emplace(address);
    if (is_new) entry->second = look_up(address);
    return entry->second;
  }

  std::vector<uint64_t> code_from(std::string_view file) {
    std::vector<uint64_t> addresses;
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr;
         module_ != nullptr && (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      Dwarf_Lines* lines = nullptr;
      size_t count = 0;
      if (dwarf_getsrclines(unit, &lines, &count) != 0) continue;
      for (size_t index = 0; index < count; ++index) {
        Dwarf_Line* line = dwarf_onesrcline(lines, index);
        Dwarf_Addr address = 0;
        const bool fits = text_of(dwarf_linesrc(line, nullptr, nullptr)).find(file) != std::string::npos;
        // The linker leaves the lines of code that it dropped, at the lowest addresses.
        if (fits && dwarf_lineaddr(line, &address) == 0 && !symbol_at(address + bias).empty())
          addresses.push_back(address + bias);
      }
    }
    return addresses;
  }

 private:
  static constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = find_local_debuginfo};

  struct Symbol {
    uint64_t start, size;
    int binding;  // Among aliases, a global name wins over a weak one, and that over a local one.
    const char* name;
  };

  // libdw's own lookup reads the whole table for each address, which takes minutes for a report on PyTorch.
  std::vector<Symbol> sorted_symbols() {
    std::vector<Symbol> symbols;
    for (int index = module_ == nullptr ? 0 : dwfl_module_getsymtab(module_) - 1; index > 0; --index) {
      GElf_Sym entry{};
      GElf_Addr start = 0;
      const char* name = dwfl_module_getsym_info(module_, index, &entry, &start, nullptr, nullptr, nullptr);
      if (name == nullptr || entry.st_size == 0 || entry.st_shndx == SHN_UNDEF) continue;
      if (GELF_ST_TYPE(entry.st_info) == STT_TLS) continue;
      const int binding = GELF_ST_BIND(entry.st_info);
      symbols.push_back({start, entry.st_size, binding == STB_LOCAL ? 0 : binding == STB_WEAK ? 1 : 2, name});
    }
    std::stable_sort(symbols.begin(), symbols.end(), [](const Symbol& a, const Symbol& b) {
      return std::pair(a.start, a.binding) < std::pair(b.start, b.binding);
    });
    return symbols;
  }

  Dwarf_Die* unit_at(uint64_t address, Dwarf_Addr& bias) {
    if (module_ == nullptr) return nullptr;
    Dwarf_Die* unit = dwfl_module_addrdie(module_, address, &bias);
    if (unit != nullptr && dwarf_haspc(unit, address - bias) == 1) return unit;
    // Clang writes no index of addresses.
    for (unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) == 1) break;
    }
    return unit;
  }

  std::vector<Frame> look_up(uint64_t address) {
    std::vector<Frame> frames(1);
    Dwarf_Addr bias = 0;
    if (Dwarf_Die* unit = unit_at(address, bias)) {
      Dwarf_Line* line = dwarf_getsrc_die(unit, address - bias);
      int number = 0;
      dwarf_lineno(line, &number);
      frames[0] = {.file = file_in(unit, dwarf_linesrc(line, nullptr, nullptr)), .line = static_cast<uint32_t>(number)};
      Dwarf_Files* files = nullptr;
      dwarf_getsrcfiles(unit, &files, nullptr);
      std::vector<Dwarf_Die> scopes;
      find_scopes(unit, address - bias, scopes);
      for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
        frames.back().function = name_of(&*scope);
        if (dwarf_tag(&*scope) != DW_TAG_inlined_subroutine) break;
        frames.push_back(
            {.file = file_in(unit, dwarf_filesrc(files, number_of(&*scope, DW_AT_call_file), nullptr, nullptr)),
             .line = static_cast<uint32_t>(number_of(&*scope, DW_AT_call_line))});
      }
    }
    if (std::string symbol = symbol_at(address); !symbol.empty()) frames.back().function = std::move(symbol);
    for (Frame& frame : frames) {
      frame.module = path_;
      frame.library = is_system_file(frame.file) || is_system_file(path_) ||
                      (frame.file.empty() && (frame.function.empty() || frame.function.starts_with("std::") ||
                                              frame.function.starts_with("_")));
    }
    return frames;
  }

  std::string path_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  std::optional<std::vector<Symbol>> symbols_;
  std::map<uint64_t, std::vector<Frame>> frames_;
};

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

Symbolizer::Module& Symbolizer::open(const std::string& path) {
  std::unique_ptr<Module>& module = modules_[path];
  if (module == nullptr) module = std::make_unique<Module>(path);
  return *module;
}

std::vector<Frame> Symbolizer::resolve(const std::string& module, uint64_t address) {
  std::vector<Frame> frames = open(module).frames_at(address);
  for (Frame& frame : frames) {
    if (!frame.library) frame.source = source_line(frame.file, frame.line);
  }
  return frames;
}

std::string Symbolizer::variable(const std::string& module, uint64_t address) {
  return open(module).symbol_at(address, true);
}

std::vector<uint64_t> Symbolizer::code_from(const std::string& module, std::string_view file) {
  return open(module).code_from(file);
}

std::string Symbolizer::source_line(const std::string& file, uint32_t line) {
  auto [entry, is_new] = sources_.try_emplace(file);
  std::vector<std::string>& lines = entry->second;
  std::error_code error;
  if (is_new && std::filesystem::is_regular_file(file, error)) {
    std::ifstream in(file);
    for (std::string text; std::getline(in, text);) {
      lines.push_back(text.substr(std::min(text.find_first_not_of(" \t"), text.size()), 240));
    }
  }
  return line >= 1 && line <= lines.size() ? lines[line - 1] : "";
}

}  // namespace rankle::explorer
