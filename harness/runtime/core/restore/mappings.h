// Putting a forked process's address space back as it was at the fork.
//
// | Mapping  | Is                                                   | Between schedules                               |
// |----------|------------------------------------------------------|-------------------------------------------------|
// | Old      | There at the fork                                    | What was changed of it is mapped anew           |
// | Kept     | Plain memory that a schedule maps before any other   | Stays, and the same call gets it again          |
// | Fleeting | Any other                                            | Is unmapped                                     |
//
// Threads' stacks are the usual kept ones. Those that a schedule has not asked for go before the kernel places another
// mapping, so all addresses are what they would be after a fork.
#pragma once

#include <optional>

#include "runtime/core/restore/pages.h"

namespace rankle::runtime {

// Lives in memory that is not itself put back.
class Mappings {
 public:
  // False from this and from `undo` means that restoring is not possible.
  bool start(long parent, long own_map, long parents_map);
  // Makes a call that changes mappings or the break, unless it could not be undone.
  std::optional<long> change(const RealCall& call);
  // For a process that goes on as a plain fork: it must have only what it has asked for, and this break.
  void drop_unasked() { drop_kept_from(asked_); }
  uintptr_t asked_break() const { return asked_break_; }
  bool undo();

  bool is_old_code(uintptr_t address) const;
  // Whether a file is mapped that the explorer puts back.
  bool has_private_file() const { return has_private_file_; }
  DirtyPages& pages() { return pages_; }

 private:
  struct Old {
    enum Kind : uint8_t { kPlain, kHeap, kOther };
    AddressRange range;
    int rights;
    Kind kind;
    bool operator==(const Old&) const = default;
  };
  struct Kept {
    RealCall call;  // An mmap, or the mprotect that opens the last one.
    AddressRange range;
  };
  enum class Loss : uint8_t { kContents, kMapping };

  std::optional<long> map(const RealCall& call);
  std::optional<long> unmap(const RealCall& call);
  std::optional<long> remap(const RealCall& call);
  std::optional<long> protect(const RealCall& call);
  std::optional<long> advise(const RealCall& call);
  std::optional<long> move_break(uintptr_t wanted);

  const Old* first_old_from(uintptr_t address) const;
  bool can_keep(const RealCall& call) const;
  std::optional<long> repeat_or_keep(const RealCall& call);
  void drop_kept_from(uint32_t first);
  void end_keeping();
  bool prepare_for(Loss loss, AddressRange range);
  long note_fleeting(long address, long size);

  uint32_t asked_;      // Of kept_, in this schedule.
  uint32_t unchanged_;  // Those from here on do not outlast this schedule.
  bool keeps_;
  bool has_private_file_;
  uintptr_t first_break_;
  uintptr_t asked_break_;  // In this schedule.
  uintptr_t real_break_;   // The highest in any.
  trace::FixedVector<Kept, 4096> kept_;
  trace::FixedVector<AddressRange, 4096> fleeting_;
  trace::FixedVector<Old, 1024> changed_;
  trace::FixedVector<Old, 1 << 14> old_;  // By address.
  char lines_[1 << 13];
  DirtyPages pages_;
};

}  // namespace rankle::runtime
