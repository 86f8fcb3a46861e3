// Modules and libraries: those that nvcc's code registers, and those that the program loads.
#include "runtime/entry/cuda/modules.h"

#include <cstdio>
#include <cstring>

#include "gpu/wait.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

constexpr const char* kLoadAdvice = "load and unload modules while no collective is unfinished";

struct Symbol {
  Module* module;
  const char* name;
};

struct Registry {
  std::unordered_map<const void*, Function*> functions;
  std::unordered_map<const void*, Symbol> symbols;
  std::vector<std::pair<void**, Symbol>> managed;  // Pointers of the host's that await their variables.
};

Registry& registry() { return lasting<Registry>(); }

// A library is a module that is in all contexts. The two share their handles, and a kernel is a function.
using Modules = Handles<void*, Module*>;

Module& registered(void** handle) { return *reinterpret_cast<Module*>(handle); }

// nvcc's code registers modules before CUDA is initialised, and often before rankle has control.
struct Registering {
  Registering() { enter_library(); }
  ~Registering() { leave_library(); }
  Registering(const Registering&) = delete;
  Registering& operator=(const Registering&) = delete;
};

cudaError_t load_image(void* handle, const void* image, size_t size, bool in_one_context) {
  if (handle == nullptr || image == nullptr) return cudaErrorInvalidValue;
  auto module = std::make_unique<Module>(image, size);
  if (!module->code.error().empty()) {
    platform::journal().remark(text(thread().origin.call, " refused an image: ", module->code.error()));
    return cudaErrorInvalidKernelImage;
  }
  if (in_one_context) module->context = &current_context();
  if (Context* context = thread().context) {
    host_step(context->topic, Access::kRead);
    may_drain(*context, kLoadAdvice);
  }
  return give(static_cast<void**>(handle), Modules::add(module.release()));
}

cudaError_t load_file(void* handle, const char* path, bool in_one_context) {
  std::string image;
  RANKLE_TRY(read_image_file(path, image));
  return load_image(handle, image.data(), image.size(), in_one_context);
}

template <class Body>
cudaError_t with_module(void* handle, Body body) {
  Module* module = Modules::find(handle);
  return module != nullptr ? body(*module) : cudaErrorInvalidResourceHandle;
}

cudaError_t find_kernel(void* result, void* module, const char* name, bool loads) {
  if (name == nullptr) return cudaErrorInvalidValue;
  return with_module(module, [&](Module& found) {
    Function* function = found.find(name);
    if (function == nullptr) return cudaErrorSymbolNotFound;
    if (loads) RANKLE_TRY(load(*function, found.context != nullptr ? *found.context : current_context()));
    return give(static_cast<void**>(result), handle_of(*function));
  });
}

cudaError_t give_function(void* result, const void* stub, bool loads) {
  Function* function = find_function(stub);
  if (function == nullptr) return cudaErrorInvalidDeviceFunction;
  if (loads) RANKLE_TRY(load(*function, current_context()));
  return give(static_cast<void**>(result), handle_of(*function));
}

}  // namespace

namespace rankle::cuda {

cudaError_t read_image_file(const char* path, std::string& image) {
  if (path == nullptr) return cudaErrorInvalidValue;
  std::FILE* file = std::fopen(path, "rbe");
  if (file == nullptr) return cudaErrorFileNotFound;
  char chunk[4096];
  while (const size_t size = std::fread(chunk, 1, sizeof chunk, file)) image.append(chunk, size);
  std::fclose(file);
  return cudaSuccess;
}

Function* find_function(const void* handle) {
  const auto entry = registry().functions.find(handle);
  return entry != registry().functions.end() ? entry->second : nullptr;
}

void* handle_of(Function& function) { return registry().functions[&function] = &function; }

cudaError_t find_symbol(const void* symbol, Range& range) {
  const auto entry = registry().symbols.find(symbol);
  if (entry == registry().symbols.end()) return cudaErrorInvalidSymbol;
  const cudaError_t error = find_variable(*entry->second.module, current_context(), entry->second.name, range);
  return error == cudaErrorSymbolNotFound ? cudaErrorInvalidSymbol : error;
}

}  // namespace rankle::cuda

extern "C" {

void** __cudaRegisterFatBinary(void* image) {
  const Registering registering;
  note_image(image);
  return reinterpret_cast<void**>(new Module(image));
}

void __cudaRegisterFatBinaryEnd(void**) {}

// It runs at exit and in dlclose(). A library that is loaded in the same place registers its own stubs anew.
void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name) {
  const Registering registering;
  registry().functions[stub] = &registered(module).declare(name);
}

void __cudaRegisterVar(void** module, char* twin, char*, const char* name) {
  const Registering registering;
  registry().symbols[twin] = {&registered(module), name};
}

void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name) {
  const Registering registering;
  registered(module).has_managed = true;
  registry().managed.push_back({pointer, {&registered(module), name}});
}

// References to textures and surfaces, and tables of function pointers, are refused when something uses them.
void __cudaRegisterHostVar() {}

// nvcc's code calls this before the host first touches a __managed__ variable.
char __cudaInitModule(void** module) {
  const auto body = [&] {
    for (const auto& [pointer, symbol] : registry().managed) {
      if (symbol.module != &registered(module)) continue;
      Range range;
      RANKLE_TRY(find_variable(*symbol.module, current_context(), symbol.name, range));
      *pointer = bytes_at(range.begin);
      registry().symbols[*pointer] = symbol;
    }
    return cudaSuccess;
  };
  return api(body) == cudaSuccess ? 1 : 0;
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return api(Needs::kNothing, [&] { return give_function(kernel, stub, false); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  return api(Needs::kContext, [&] { return give_function(function, stub, true); });
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return api([&] {
    Range range;
    RANKLE_TRY(find_symbol(symbol, range));
    return give(pointer, bytes_at(range.begin));
  });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return api([&] {
    Range range;
    RANKLE_TRY(find_symbol(symbol, range));
    return give(size, range.end - range.begin);
  });
}

// The forms with options are other names for these: the options tune a compiler that is not there.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return driver(Needs::kContext, [&] { return load_image(module, image, rankle::ptx::kUnknownSize, true); });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return driver(Needs::kContext, [&] { return load_file(module, path, true); });
}

CUresult rankleLibraryLoadData(CUlibrary* library, const void* image) {
  return driver([&] { return load_image(library, image, rankle::ptx::kUnknownSize, false); });
}

CUresult rankleLibraryLoadFromFile(CUlibrary* library, const char* path) {
  return driver([&] { return load_file(library, path, false); });
}

CUresult cuModuleUnload(CUmodule module) {
  return driver(Needs::kDevices, [&] {
    Module* found = Modules::take(module);
    if (found == nullptr) return cudaErrorInvalidResourceHandle;
    if (Context* context = found->context != nullptr ? found->context : thread().context) {
      host_step(context->topic, Access::kRead);
      may_drain(*context, kLoadAdvice);
    }
    for (const auto& entry : found->functions) registry().functions.erase(&entry.second);
    return cudaSuccess;
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return driver([&] { return give(mode, process().eager_loading ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return driver([&] { return find_kernel(function, module, name, true); });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return driver([&] { return find_kernel(kernel, library, name, false); });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return driver(
      [&] { return with_module(library, [&](Module&) { return give(module, reinterpret_cast<CUmodule>(library)); }); });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return driver(
      [&] { return with_module(module, [&](Module& found) { return give(count, found.code.kernels().size()); }); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned most, CUmodule module) {
  return driver([&] {
    return with_module(module, [&](Module& found) {
      const auto kernels = found.code.kernels();
      for (size_t index = 0; index < std::min<size_t>(most, kernels.size()); ++index) {
        RANKLE_TRY(find_kernel(functions + index, module, kernels[index].name.c_str(), false));
      }
      return cudaSuccess;
    });
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return driver(Needs::kContext, [&] {
    return with_module(module, [&](Module& found) {
      Range range;
      RANKLE_TRY(name != nullptr ? find_variable(found, current_context(), name, range) : cudaErrorInvalidValue);
      give_if_asked(address, range.begin);
      give_if_asked(size, range.end - range.begin);
      return cudaSuccess;
    });
  });
}
}
