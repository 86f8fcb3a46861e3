#pragma once

#include <map>
#include <memory>

#include "trace/finding.h"

namespace rankle::explorer {

// Turns addresses into names, files and lines, with libdw. It reads local files only.
class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  // `address` is less the module's load bias. Inlined calls give several frames, innermost first; there is always one.
  std::vector<trace::Frame> resolve(const std::string& module, uint64_t address);
  // The global variable at that address, or nothing.
  std::string variable(const std::string& module, uint64_t address);
  // Addresses of the code that was compiled from files with this in their paths.
  std::vector<uint64_t> code_from(const std::string& module, std::string_view file);
  // The text of a line, or nothing.
  std::string source_line(const std::string& file, uint32_t line);

 private:
  class Module;
  Module& open(const std::string& path);

  std::map<std::string, std::unique_ptr<Module>> modules_;
  std::map<std::string, std::vector<std::string>> sources_;
};

// A header or library of the system or the language.
bool is_system_file(const std::string& file);

// A demangled name without its parameters, template arguments and return type.
std::string short_name(const std::string& symbol);

}  // namespace rankle::explorer
