#include "gpu/ptx/image.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>

#include "gpu/ptx/bytes.h"

namespace rankle::ptx {
namespace {

// The wrapper is declared in the toolkit's fatbinary_section.h. The rest is undocumented: these layouts are those that
// `fatbinary` writes in CUDA 12 and 13.
constexpr std::string_view kWrapperMagic = "\xb1\x43\x62\x46";
constexpr std::string_view kFatMagic = "\x50\xed\x55\xba";
constexpr std::string_view kElfMagic = "\177ELF";

struct Wrapper {
  uint32_t magic, version;
  const char* fat_binary;
  const char* const* units;  // In kLinkedWrapper, the fat binaries that nvlink was given. The list ends with null.
};

constexpr uint32_t kLinkedWrapper = 2;

struct FatHeader {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t entries_bytes;
};

struct EntryHeader {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t padded_bytes;
  uint32_t compressed_bytes, options_offset;
  uint16_t minor, major;
  uint32_t architecture, name_offset, name_bytes;
  uint64_t flags, reserved, plain_bytes;
};

constexpr uint16_t kPtxEntry = 1, kCubinEntry = 2;
constexpr uint64_t kLz4Flag = 0x2000, kZstdFlag = 0x8000;
constexpr uint64_t kLargestEntry = 1 << 30;

struct Entry {
  EntryHeader header;
  std::string_view payload;
};

std::string decompress(const Entry& entry) {
  const EntryHeader& header = entry.header;
  if (!(header.flags & (kLz4Flag | kZstdFlag))) return std::string(entry.payload);
  const std::string_view packed = slice(entry.payload, 0, header.compressed_bytes);
  if (header.plain_bytes > kLargestEntry || packed.size() > kLargestEntry) {
    throw Malformed("an entry of the fat binary is larger than 1 GiB");
  }
  std::string plain(header.plain_bytes, '\0');
  const size_t size = header.flags & kZstdFlag
                          ? ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size())
                          : LZ4_decompress_safe(packed.data(), plain.data(), packed.size(), plain.size());
  if (size != plain.size()) throw Malformed("an entry of the fat binary does not decompress");
  return plain;
}

Image from_text(std::string text) {
  text.resize(std::min(text.size(), text.find('\0')));
  if (text.empty()) throw Malformed("the image is empty");
  return {.ptx = std::move(text)};
}

// PTX comes first. Code for newer devices uses more instructions that are not modelled, and code for older ones leaves
// out bfloat16, so the best architecture is the nearest to 8.0, from above if there is one.
bool is_better(const EntryHeader& a, const EntryHeader& b) {
  const auto rank = [](const EntryHeader& entry) {
    const int64_t distance = int64_t{entry.architecture} - 80;
    return std::tuple(entry.kind != kPtxEntry, distance < 0, std::abs(distance));
  };
  return rank(a) < rank(b);
}

Image read_fat_binary(std::string_view bytes) {
  const auto header = read_at<FatHeader>(bytes, 0);
  std::string_view entries = slice(bytes, header.header_bytes, header.entries_bytes);
  std::optional<Entry> best;
  while (!entries.empty()) {
    const auto entry = read_at<EntryHeader>(entries, 0);
    if (entry.header_bytes < sizeof entry) throw Malformed("an entry of the fat binary has a short header");
    const std::string_view payload = slice(entries, entry.header_bytes, entry.padded_bytes);
    const bool usable = entry.kind == kPtxEntry || entry.kind == kCubinEntry;
    if (usable && (!best || is_better(entry, best->header))) best = {entry, payload};
    entries.remove_prefix(entry.header_bytes + payload.size());
  }
  if (!best) return {};
  return best->header.kind == kPtxEntry ? from_text(decompress(*best)) : read_cubin(decompress(*best));
}

Image read_wrapped(const char* fat_binary) {
  if (!fat_binary || std::string_view(fat_binary, kFatMagic.size()) != kFatMagic) {
    throw Malformed("the wrapper does not point to a fat binary");
  }
  return read_fat_binary({fat_binary, PTRDIFF_MAX});  // NOLINT(bugprone-string-constructor): its header has the size.
}

// nvlink's output is machine code alone, so the PTX comes from its inputs.
Image read_wrapper(const Wrapper& wrapper) {
  if (wrapper.version != kLinkedWrapper || !wrapper.units) return read_wrapped(wrapper.fat_binary);
  std::string ptx;
  bool is_whole = true;
  for (const char* const* unit = wrapper.units; *unit; ++unit) {
    const std::string text = read_wrapped(*unit).ptx;
    is_whole &= !text.empty();
    if (!text.empty()) ptx.append(text).append("\n");
  }
  Image image = is_whole ? Image() : read_wrapped(wrapper.fat_binary);
  if (!ptx.empty()) image.ptx = std::move(ptx);
  return image;
}

}  // namespace

Image read_image(const void* image, size_t size) {
  if (!image) throw Malformed("the image is a null pointer");
  const char* start = static_cast<const char*>(image);
  const bool sized = size != kUnknownSize;
  // A binary image of unknown size is trusted to be as long as its headers say.
  const std::string_view bytes(start, sized ? size : PTRDIFF_MAX);
  const std::string_view magic(start, strnlen(start, std::min<size_t>(size, 4)));
  if (magic == kWrapperMagic && !sized) return read_wrapper(read_at<Wrapper>(bytes, 0));  // A file holds no pointer.
  if (magic == kFatMagic) return read_fat_binary(bytes);
  if (magic == kElfMagic) return read_cubin(bytes);
  return from_text(sized ? std::string(bytes) : std::string(start));
}

}  // namespace rankle::ptx
