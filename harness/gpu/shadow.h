// Who last touched the bytes of one allocation, for finding accesses that nothing orders.
#pragma once

#include <map>
#include <optional>

#include "gpu/ptx/ptx.h"
#include "gpu/work.h"

namespace rankle::gpu {

using ptx::Range;

enum class Use : uint8_t { kRead, kWrite, kAtomic };

// It keeps each stream's last access of each kind to each byte. That loses nothing: whatever is ordered after a
// stream's operation is ordered after its earlier ones too.
class Shadow {
 public:
  struct Visit {
    Range range;
    Use use;
    Epoch epoch;
    const Stream* stream;
    Origin origin;
  };

  // An access that conflicts with `use` of `range`, and that is neither in `clock` nor on the stream in `slot`. Its
  // range is the overlap.
  std::optional<Visit> find_conflict(Range range, Use use, const Clock& clock, uint32_t slot) const;
  void record(const Visit& visit);

 private:
  struct Track {
    Use use;
    Epoch latest;
    std::map<uint64_t, Visit> visits;  // By their ends. They do not overlap.
  };
  std::vector<Track> tracks_;
};

}  // namespace rankle::gpu
