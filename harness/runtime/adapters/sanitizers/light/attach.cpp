// Leading each of the sanitizer's entry points elsewhere.
#include <dlfcn.h>

#include "runtime/adapters/sanitizers/accesses.h"
#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/arch/patch.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/words.h"

namespace rankle::runtime::sanitizers::light {
namespace {

constexpr std::string_view kInterceptor = "__interceptor_", kHook = "__tsan_";

// What the sanitizer would have called. Both lookups leave it out, since it comes before the runtime.
class RealFunctions {
 public:
  RealFunctions() {
    file_.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
      if (ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && !ours_.full())
        ours_.push_back({name, runtime_.bias() + symbol.st_value});
    });
  }

  // `name` ends in a null byte.
  uintptr_t find(std::string_view name) const {
    const auto* found = std::ranges::find(ours_, name, &Function::name);
    return found != ours_.end() ? found->address : to_register(dlsym(RTLD_NEXT, name.data()));
  }

 private:
  struct Function {
    std::string_view name;
    uintptr_t address;
  };

  Module runtime_ = Module::at(attach);
  ElfFile file_{runtime_.file()};
  trace::FixedVector<Function, 2048> ours_;
};

// Clang links the sanitizer into the program, which may have an operator new of its own.
bool calls(AddressRange function, uintptr_t callee) {
  for (Instruction next{.address = function.begin}; next.end() < function.end;) {
    next = decode(next.end());
    if (next.size == 0) return false;
    if (next.kind == InstructionKind::kCall && next.target == callee) return true;
  }
  return false;
}

bool is_new_or_delete(std::string_view name) {
  return name.starts_with("_Znwm") || name.starts_with("_Znam") || name.starts_with("_ZdlPv") ||
         name.starts_with("_ZdaPv");
}

bool is_redirected(uintptr_t function) {
  const Instruction first = decode(function);
  return first.kind == InstructionKind::kJump && first.target != 0 && Module::at(first.target) != Module::at(function);
}

void redirect(std::string_view name, uintptr_t function, uintptr_t target) {
  Detour detour = detour_for(name).value_or(Detour{});
  detour.original = target != 0 ? target : to_register(give_up);
  if (!(detour.before != nullptr ? add_detour(function, detour) : replace_function(function, detour.original)))
    give_up();
}

// GCC 12's sanitizer has most of a megabyte of thread-local state, which glibc would clear for each thread. In its
// link_map the block's size follows the address and the size of the block's first contents.
void skip_thread_state(const Module& sanitizer) {
  const AddressRange block = sanitizer.range(0, PT_TLS);
  constexpr size_t kWordsInMap = 160;
  for (link_map* map = _r_debug.r_map->l_next; map != nullptr; map = map->l_next) {
    auto* words = reinterpret_cast<uintptr_t*>(map);
    for (size_t n = 0; map->l_name == sanitizer.path() && n < kWordsInMap; ++n) {
      if (words[n] == block.begin && words[n + 2] == block.size()) return void(words[n + 2] = words[n + 1]);
    }
  }
}

// A failed lookup allocates and formats its message, with functions that must have been redirected by then.
constexpr std::string_view kNeededFirst = "malloc,calloc,realloc,free,__tls_get_addr";

}  // namespace

void attach(const Module& sanitizer) {
  start_screen();
  skip_thread_state(sanitizer);
  const ElfFile file(sanitizer.file());
  const RealFunctions real;
  const auto for_each_entry = [&](const auto& visit) {
    file.for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
      const AddressRange function{sanitizer.bias() + symbol.st_value,
                                  sanitizer.bias() + symbol.st_value + symbol.st_size};
      if (!contains(name, ".") && function.size() >= kJumpSize) visit(name, function);
    });
  };
  const auto redirect_call = [&](std::string_view name, uintptr_t function, std::string_view plain_name) {
    if (is_redirected(function)) return;  // It has several names, or is listed twice.
    const uintptr_t next = real.find(plain_name);
    const uintptr_t hook = call_hook(plain_name, next);
    redirect(name, function, hook != 0 || next == 0 ? hook : unchecked(next, function));
  };

  uintptr_t interceptor_scope = 0;
  for_each_entry([&](std::string_view name, AddressRange function) {
    if (name.starts_with("_ZN6__tsan17ScopedInterceptorC")) interceptor_scope = function.begin;
    if (name.starts_with(kInterceptor) && is_listed(name.substr(kInterceptor.size()), kNeededFirst))
      redirect_call(name, function.begin, name.substr(kInterceptor.size()));
  });
  for_each_entry([&](std::string_view name, AddressRange function) {
    if (name.starts_with(kInterceptor) && !contains(name, "_trampoline_")) {
      redirect_call(name, function.begin, name.substr(kInterceptor.size()));
    } else if (name.starts_with("__cxa_guard_")) {
      redirect_call(name, function.begin, name);
    } else if (name.starts_with("__tsan_mem")) {
      redirect_call(name, function.begin, name.substr(kHook.size()));
    } else if (name.starts_with(kHook)) {
      redirect(name, function.begin, access_hook(name.substr(kHook.size())));
    } else if (is_new_or_delete(name) && (sanitizer.path()[0] != '\0' || calls(function, interceptor_scope))) {
      redirect(name, function.begin, real.find(name));  // It calls malloc or free.
    } else if (name.starts_with("_ZN6__tsan10InitializeE")) {
      redirect(name, function.begin, 0);  // Any entry point that is left would start the sanitizer.
    }
  });
  dlerror();
}

}  // namespace rankle::runtime::sanitizers::light
