#include "runtime/arch/patch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "protocol/addresses.h"
#include "runtime/base/range.h"
#include "runtime/base/syscall.h"

namespace rankle::runtime {
namespace {

using namespace std::string_view_literals;

constexpr uintptr_t kArenaSize = 1 << 20;
constexpr uintptr_t kReach = 1 << 30;  // Half a jump's, so that a stub reaches what its place did.

uint64_t installed;

// Like code, this is never writable, and so is not put back between schedules.
struct Arenas {
  uint64_t count;
  AddressRange used[255];
};
const Arenas& arenas() { return *reinterpret_cast<const Arenas*>(protocol::kArenasAddress); }

bool map_code(uintptr_t address, size_t size) {
  return traceless_sys(SYS_mmap, address, size, PROT_READ | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == static_cast<long>(address);
}

bool write_code(uintptr_t address, const void* bytes, size_t size) {
  const long memory = traceless_sys(SYS_open, "/proc/self/mem", O_WRONLY);
  const bool written = traceless_sys(SYS_pwrite64, memory, bytes, size, address) == static_cast<long>(size);
  traceless_sys(SYS_close, memory);
  if (written) return true;
  // The program may be out of descriptors, and Linux can be set to deny that way.
  const uintptr_t page = page_of(address);
  if (traceless_sys(SYS_mprotect, page, address + size - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  std::memcpy(reinterpret_cast<void*>(address), bytes, size);
  return traceless_sys(SYS_mprotect, page, address + size - page, PROT_READ | PROT_EXEC) == 0;
}

template <class T>
bool overwrite(const T& field, const T& value) {
  return write_code(to_register(&field), &value, sizeof value);
}

bool fits_32_bits(uintptr_t distance) { return static_cast<int64_t>(distance) == static_cast<int32_t>(distance); }

// Libraries are mapped downwards, so the search goes to the far end of the reach first, where none will be for long.
uintptr_t map_arena(uintptr_t near) {
  near &= ~(kArenaSize - 1);
  for (uintptr_t distance = kReach - kArenaSize; distance > 0; distance -= kArenaSize) {
    if (distance < near && map_code(near - distance, kArenaSize)) return near - distance;
  }
  // Above the libraries is the room into which the main stack grows, so there the nearest place is best.
  for (uintptr_t distance = kArenaSize; distance < kReach; distance += kArenaSize) {
    if (map_code(near + distance, kArenaSize)) return near + distance;
  }
  return 0;
}

std::span<const AddressRange> all_arenas() {
  static bool mapped;
  if (!mapped) map_code(protocol::kArenasAddress, sizeof(Arenas));  // An earlier schedule may have.
  mapped = true;
  return {arenas().used, arenas().count};
}

}  // namespace

Code& Code::bytes(std::string_view bytes) {
  failed_ |= bytes.size() > kCapacity - size_;
  if (!failed_) size_ += bytes.copy(bytes_ + size_, bytes.size());
  return *this;
}

Code& Code::relative(std::string_view opcode, uintptr_t target) {
  const uintptr_t distance = target - (bytes(opcode).here() + sizeof(int32_t));
  failed_ |= !fits_32_bits(distance);
  return number(static_cast<int32_t>(distance));
}

Code& Code::jump(uintptr_t target) {
  if (fits_32_bits(target - (here() + kJumpSize))) return relative("\xe9"sv, target);
  return bytes("\xff\x25\0\0\0\0"sv).number(target);  // jmp *0(%rip)
}

Code& Code::moved(const Instruction& instruction) {
  char copy[16] = {};
  std::memcpy(copy, reinterpret_cast<const char*>(instruction.address), instruction.size);
  copy[0] = instruction.first_byte;
  const std::string_view original(copy, instruction.size);
  // A call would leave an address of the stub for unwinders to find.
  failed_ |=
      instruction.size == 0 || instruction.kind == InstructionKind::kLoop || instruction.kind == InstructionKind::kCall;
  if (instruction.distance_at == 0) return bytes(original);
  if (instruction.distance_size == 1) {
    if (instruction.kind == InstructionKind::kJump) return jump(instruction.target);
    const char opcode[] = {'\x0f', static_cast<char>(original[instruction.distance_at - 1] + 0x10)};
    return relative({opcode, sizeof opcode}, instruction.target);
  }
  const std::string_view rest = original.substr(instruction.distance_at + instruction.distance_size);
  return relative(original.substr(0, instruction.distance_at), instruction.target - rest.size()).bytes(rest);
}

Code& Code::set_flag(bool** flag) {
  // movabs $flag, %r11; mov (%r11), %r11; movb $1, (%r11)
  return bytes("\x49\xbb"sv).number(flag).bytes("\x4d\x8b\x1b\x41\xc6\x03\x01"sv);
}

Code& Code::illegal() { return bytes("\x06"sv); }  // push %es

void Code::install_in_writable_memory() const { std::memcpy(reinterpret_cast<void*>(address_), bytes_, size_); }

bool Code::install() const {
  ++installed;
  return !failed_ && write_code(address_, bytes_, size_);
}

uint64_t patches_made() { return installed; }

uintptr_t room_near(uintptr_t address) {
  for (const AddressRange& arena : all_arenas()) {
    const uintptr_t room = arena.end;
    if (arena.size() == kArenaSize || room - address + kReach > 2 * kReach) continue;
    return overwrite(arena.end, room + Code::kCapacity) ? room : 0;
  }
  const uint64_t count = arenas().count;
  const uintptr_t room = count < std::size(arenas().used) ? map_arena(address) : 0;
  const bool added = room != 0 && overwrite(arenas().used[count], {room, room + Code::kCapacity}) &&
                     overwrite(arenas().count, count + 1);
  return added ? room : 0;
}

uintptr_t stub_of(uintptr_t address) {
  const Instruction first = decode(address);
  if (first.kind != InstructionKind::kJump) return 0;
  for (const AddressRange& arena : all_arenas()) {
    if (arena.holds(first.target)) return first.target;
  }
  return 0;
}

bool replace_function(uintptr_t function, uintptr_t replacement) {
  if (fits_32_bits(replacement - (function + kJumpSize))) return Code(function).jump(replacement).install();
  const uintptr_t stub = room_near(function);
  return stub != 0 && Code(stub).jump(replacement).install() && Code(function).jump(stub).install();
}

}  // namespace rankle::runtime
