// Reads what a cubin says about its kernels and variables, and the PTX that `ptxas -lineinfo` keeps in it.
#include <elf.h>

#include <algorithm>

#include "gpu/ptx/bytes.h"
#include "gpu/ptx/image.h"

namespace rankle::ptx {
namespace {

// A section .nv.info.KERNEL is a list of these. `cuobjdump -elf` prints them by name.
struct Attribute {
  uint8_t format, name;
  uint16_t value;  // With kSizedFormat, the number of bytes that follow.
};

struct ParameterInfo {
  uint32_t index;
  uint16_t ordinal, offset;
  uint32_t packed_size;
};

constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kMaxThreads = 0x05, kParameterInfo = 0x17, kLargeParameterInfo = 0x45;
constexpr uint8_t kEntrySymbol = 0x10;  // In st_other.

class Elf {
 public:
  explicit Elf(std::string_view bytes) : bytes_(bytes) {
    const auto header = read_at<Elf64_Ehdr>(bytes, 0);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA) {
      throw Malformed("the ELF image is not a 64-bit cubin");
    }
    const std::string_view table = slice(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    for (size_t at = 0; at < table.size(); at += sizeof(Elf64_Shdr))
      sections_.push_back(read_at<Elf64_Shdr>(table, at));
    names_ = header.e_shstrndx;
  }

  const Elf64_Shdr& section(size_t index) const {
    if (index >= sections_.size()) throw Malformed("the cubin names a section that it lacks");
    return sections_[index];
  }
  std::string_view contents(const Elf64_Shdr& of) const { return slice(bytes_, of.sh_offset, of.sh_size); }
  std::string_view name(const Elf64_Shdr& of) const { return string(names_, of.sh_name); }
  std::string_view string(size_t table, size_t offset) const {
    std::string_view text = contents(section(table));
    text.remove_prefix(std::min(offset, text.size()));
    return text.substr(0, text.find('\0'));
  }
  const Elf64_Shdr* find(std::string_view wanted) const {
    for (const Elf64_Shdr& candidate : sections_) {
      if (name(candidate) == wanted) return &candidate;
    }
    return nullptr;
  }

 private:
  std::string_view bytes_;
  std::vector<Elf64_Shdr> sections_;
  size_t names_ = 0;
};

void read_attributes(std::string_view attributes, Kernel& kernel) {
  while (!attributes.empty()) {
    const auto attribute = read_at<Attribute>(attributes, 0);
    const auto value = slice(attributes, sizeof attribute, attribute.format == kSizedFormat ? attribute.value : 0);
    attributes.remove_prefix(sizeof attribute + value.size());
    if (attribute.name == kMaxThreads) {
      const auto shape = read_at<Dim3>(value, 0);
      kernel.max_threads = shape.x * shape.y * shape.z;
    } else if (attribute.name == kParameterInfo || attribute.name == kLargeParameterInfo) {
      const auto info = read_at<ParameterInfo>(value, 0);
      const uint32_t size = attribute.name == kParameterInfo ? info.packed_size >> 18 : info.packed_size & 0xffff;
      if (info.ordinal >= kernel.parameters.size()) kernel.parameters.resize(info.ordinal + 1);
      kernel.parameters[info.ordinal] = {info.offset, size};
      kernel.parameter_bytes = std::max(kernel.parameter_bytes, info.offset + size);
    }
  }
}

void read_symbol(const Elf& elf, const Elf64_Sym& symbol, const std::string& name, Image& image) {
  if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE) return;
  if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
    if (!(symbol.st_other & kEntrySymbol)) return;
    Kernel& kernel = image.kernels.emplace_back(Kernel{.name = name});
    if (const Elf64_Shdr* info = elf.find(".nv.info." + name)) read_attributes(elf.contents(*info), kernel);
  } else if (ELF64_ST_TYPE(symbol.st_info) != STT_SECTION) {
    const Elf64_Shdr& home = elf.section(symbol.st_shndx);
    if (elf.name(home) == ".nv.global") {
      image.variables.push_back({name, symbol.st_size, {}});
    } else if (elf.name(home) == ".nv.global.init" || elf.name(home) == ".nv.constant3") {
      const std::string_view initial = slice(elf.contents(home), symbol.st_value, symbol.st_size);
      image.variables.push_back({name, symbol.st_size, std::string(initial)});
    }
  }
}

}  // namespace

Image read_cubin(std::string_view bytes) {
  const Elf elf(bytes);
  Image image;
  if (const Elf64_Shdr* text = elf.find(".nv_debug_ptx_txt")) {  // Triton loads only cubins, but they have this.
    image.ptx = elf.contents(*text);
    std::replace(image.ptx.begin(), image.ptx.end(), '\0', '\n');
  } else if (const Elf64_Shdr* table = elf.find(".symtab")) {
    const std::string_view symbols = elf.contents(*table);
    for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(symbols, at);
      read_symbol(elf, symbol, std::string(elf.string(table->sh_link, symbol.st_name)), image);
    }
  }
  return image;
}

}  // namespace rankle::ptx
