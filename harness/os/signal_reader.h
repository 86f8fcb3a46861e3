// signalfd(2). What it gives depends on who reads it, so whoever is about to poll says which signals are pending.
#pragma once

#include "os/channel.h"
#include "world/signals.h"

namespace rankle::os {

class SignalReader : public Channel {
 public:
  static constexpr Kind kKind = Kind::kSignalReader;
  SignalReader(Io& io, world::SignalSet wanted) : Channel(io, kKind), wanted_(wanted) {}

  world::SignalSet wanted() const { return wanted_; }
  void set_wanted(world::SignalSet wanted) { wanted_ = wanted; }

  uint32_t readiness() const { return pending_ != 0 ? POLLIN : 0; }
  void set_pending(world::SignalSet pending) {
    const world::SignalSet gained = pending & wanted_ & ~pending_;
    pending_ = pending & wanted_;
    if (gained != 0) notify(POLLIN);
  }

 private:
  world::SignalSet wanted_;
  world::SignalSet pending_ = 0;
};

}  // namespace rankle::os
