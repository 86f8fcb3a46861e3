// Changing the program's code.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/arch/decoder.h"
#include "runtime/base/export.h"

namespace rankle::runtime {

constexpr uint32_t kJumpSize = 5;

// Machine code that is being put together for a certain address.
class Code {
 public:
  static constexpr uint32_t kCapacity = 128;

  explicit Code(uintptr_t address) : address_(address) {}

  uintptr_t address() const { return address_; }
  uintptr_t here() const { return address_ + size_; }

  Code& bytes(std::string_view bytes);
  template <class Number>
  Code& number(Number number) {
    return bytes({reinterpret_cast<const char*>(&number), sizeof number});
  }
  // An instruction whose last four bytes are the distance to `target`.
  Code& relative(std::string_view opcode, uintptr_t target);
  Code& jump(uintptr_t target);  // kJumpSize bytes if the target is within 2 GiB, and otherwise 14.
  // Does here what the instruction does in its own place.
  Code& moved(const Instruction& instruction);

  // `**flag = true`, at the entry of a function: it changes only %r11.
  Code& set_flag(bool** flag);
  Code& illegal();  // One byte that gives SIGILL.

  // False if something did not fit, was out of reach or could not be moved. Then nothing is written.
  bool install() const;
  void install_in_writable_memory() const;

 private:
  uintptr_t address_;
  uint32_t size_ = 0;
  bool failed_ = false;
  char bytes_[kCapacity];
};

// A process that is restored in place cannot take a patch back, nor the room of its stub.
uint64_t patches_made();

// Room for Code::kCapacity bytes of a stub, within a short jump of `address` and of its module. 0 if there is none.
uintptr_t room_near(uintptr_t address);
// Where the jump at `address` leads, if that is such a stub; otherwise 0.
uintptr_t stub_of(uintptr_t address);

// Overwrites the first kJumpSize bytes of the function with a jump, and decodes nothing. It never runs again.
RANKLE_EXPORT bool replace_function(uintptr_t function, uintptr_t replacement);

}  // namespace rankle::runtime
