#include "runtime/adapters/python/origin.h"

#include <utility>

#include "runtime/base/words.h"

namespace rankle::runtime::python {
namespace {

enum class Origin : uint8_t {
  kUser,
  kNamed,      // A library that the user named.
  kLibrary,    // The standard library or an installed package.
  kThreading,  // The standard library's means of synchronisation.
  kImportSystem,
  kGenerated,  // Made at run time, as a dataclass's methods are. It counts as its caller's.
};

struct Source {
  const Object* file;
  uint64_t fingerprint;  // The address may be used again for another name.
  uint64_t hash;
  Origin origin;
};

constexpr std::string_view kThreadingModules =
    "threading,queue,_weakrefset,concurrent,multiprocessing,selectors,subprocess";

Source known_sources[512];
bool program_has_no_file;

// Whether `module`, such as "a/b/c.py", is the package `name`, such as "a.b", or lies in it.
bool lies_in(std::string_view module, std::string_view name) {
  if (name.empty() || module.size() <= name.size()) return false;
  const auto same = [](char in_name, char in_path) { return in_name == in_path || (in_name == '.' && in_path == '/'); };
  return std::equal(name.begin(), name.end(), module.begin(), same) &&
         (module[name.size()] == '/' || module[name.size()] == '.' || module[name.size()] == '>');
}

Origin library_origin(std::string_view module) {
  const auto is_among = [&](std::string_view names) {
    while (!names.empty()) {
      if (lies_in(module, take_item(names, ','))) return true;
    }
    return false;
  };
  if (is_among(the_world().settings().python_packages)) return Origin::kNamed;
  return is_among(kThreadingModules) ? Origin::kThreading : Origin::kLibrary;
}

Origin origin_of(std::string_view file) {
  if (file.starts_with("<frozen importlib") || file.starts_with("<frozen zipimport")) return Origin::kImportSystem;
  const uint16_t minor = interpreter.layout->minor;
  const Text<32> library("/lib/python3.", minor, "/");
  const Text<32> library64("/lib64/python3.", minor, "/");
  const std::string_view roots[] = {"<frozen ", "/site-packages/", "/dist-packages/", library, library64};
  for (const std::string_view root : roots) {
    if (const std::string_view module = after(file, root); !module.empty()) return library_origin(module);
  }
  if (program_has_no_file && (file == "<string>" || file == "<stdin>")) return Origin::kUser;
  return file.starts_with("<") || !(contains(file, "/") || contains(file, ".")) ? Origin::kGenerated : Origin::kUser;
}

const Source& source_of(Frame frame) {
  const Object* file = frame.file();
  // Every letter takes a byte or more, and they are at least this far into the object.
  const size_t length = field<size_t>(file, interpreter.layout->object_length());
  const bool compact = (state_of_text(file) >> 3 & 1) != 0;
  uint64_t fingerprint = length;
  for (size_t back = 0; compact && back + 8 <= std::min<size_t>(length, 32); back += 8) {
    uint64_t letters = 0;
    __builtin_memcpy(&letters, &field<char>(file, interpreter.layout->ascii_text + length - back - 8), sizeof letters);
    fingerprint = trace::mix(fingerprint, letters);
  }
  Source& source = known_sources[trace::mix(0, reinterpret_cast<uintptr_t>(file)) % std::size(known_sources)];
  if (source.file != file || source.fingerprint != fingerprint) {
    Text<1024> name("");
    append_text(file, name);
    source = {file, fingerprint, trace::hash_text(name), origin_of(name)};
  }
  return source;
}

// Moves `frame` out of generated code.
Origin settle(Frame& frame) {
  for (; frame; frame = frame.caller()) {
    if (const Origin origin = source_of(frame).origin; origin != Origin::kGenerated) return origin;
  }
  return Origin::kLibrary;
}

// The program may go on from there to its next check at once, so a switch just after a release matters anywhere.
bool has_released_lock(Frame frame) {
  Text<1024> name("");
  append_text(frame.function(), name);
  return name.view() == "__exit__" && frame.offset() > 0;
}

// The first time in this process.
void declare_once(bool& declared, std::string_view sentence, Risk risk) {
  if (!std::exchange(declared, true)) note_unsearched(sentence, risk);
}

Switch switch_deep_in_library(Frame frame, Origin origin) {
  static bool declared[3];
  if (!the_world().state().searching) return Switch::kNever;
  const world::LibraryDepth depth = the_world().library_depth();
  if (depth == world::LibraryDepth::kCalledByUser) {
    declare_once(declared[0],
                 "Python libraries were searched beyond their first call in one schedule in four. --python-package "
                 "NAME searches one in all.",
                 Risk::kCouldHideBug);
    return Switch::kNever;
  }
  if (is_importing(frame)) {
    declare_once(declared[1], "No thread was preempted while it imported a Python library.", Risk::kCouldHideBug);
    return Switch::kNever;
  }
  if (origin != Origin::kThreading || depth == world::LibraryDepth::kAll || has_released_lock(frame))
    return Switch::kMajor;
  declare_once(declared[2], "Python's threading, queue, multiprocessing and their like were taken to be free of races.",
               Risk::kHarmless);
  return Switch::kNever;
}

}  // namespace

void note_program_without_file() {
  program_has_no_file = true;
  std::fill(std::begin(known_sources), std::end(known_sources), Source{});
}

bool is_importing(Frame frame) {
  for (; frame; frame = frame.caller()) {
    const Origin origin = source_of(frame).origin;
    if (origin == Origin::kUser) return false;
    if (origin == Origin::kImportSystem) return true;
  }
  return false;
}

void keep_quiet_in_import(Frame frame) {
  constexpr uint32_t kQuietInImport = 1 << 30;  // Our part of Actor::quiet.
  uint32_t& quiet = the_world().me().quiet;
  quiet = is_importing(frame) ? quiet | kQuietInImport : quiet & ~kQuietInImport;
}

Switch switch_at(Frame frame) {
  const bool entering = frame && frame.offset() <= 0;
  const Origin origin = settle(frame);
  if (origin == Origin::kUser) return Switch::kMajor;
  if (origin == Origin::kNamed) return is_importing(frame) ? Switch::kNever : Switch::kMajor;
  if (origin == Origin::kImportSystem || !frame) return Switch::kNever;
  // CPython hands over the GIL on entering a Python function, not on returning from it. So the switches that fall
  // between two of the user's calls into a library are inside the functions called.
  Frame caller = frame.caller();
  const Origin outer = settle(caller);
  if (outer != Origin::kUser && (outer != Origin::kNamed || is_importing(caller)))
    return switch_deep_in_library(frame, origin);
  return entering ? Switch::kMajor : Switch::kMinor;
}

uint64_t site_of(Frame frame) {
  if (!frame) return 0;
  return trace::mix(trace::mix(source_of(frame).hash, frame.first_line()), frame.offset());
}

}  // namespace rankle::runtime::python
