// Pipes and FIFOs: pipe(7). Room is counted in pages, as Linux counts it, so a pipe fills after the same writes.
#pragma once

#include "os/channel.h"
#include "os/cursor.h"

namespace rankle::os {

class Pipe : public Channel {
 public:
  static constexpr Kind kKind = Kind::kPipe;
  Pipe(Io& io, uint64_t identity) : Channel(io, kKind), identity_(identity) {}

  uint64_t identity() const { return identity_; }
  void make_anonymous() { is_fifo_ = false; }
  bool has_reader() const { return readers_ > 0; }
  void open(Description& end);
  bool close(const Description& end);  // True for the last one.

  // A reader that blocks also waits for a FIFO's first writer.
  long read(const Description& end, Cursor& bytes);
  long write(const Description& end, Cursor& bytes);
  uint32_t readiness(const Description& end) const;

  long unread() const;
  long capacity() const { return static_cast<long>(most_pages_ * kPageSize); }
  long set_capacity(size_t bytes);

  Link<Pipe> link;

 private:
  static constexpr size_t kPageSize = 4096;
  struct Page {
    char* bytes;
    size_t begin, end;
    bool is_packet;  // Written with O_DIRECT.
    Link<Page> link;
  };

  bool has_hung_up(const Description& end) const { return writers_ == 0 && writers_ever_ != end.writers_before; }
  void drop(Page& page);

  uint64_t identity_;
  bool is_fifo_ = true;
  List<Page, &Page::link> pages_;
  size_t page_count_ = 0;
  size_t most_pages_ = 16;
  uint32_t readers_ = 0;
  uint32_t writers_ = 0;
  uint32_t writers_ever_ = 0;
};

}  // namespace rankle::os
