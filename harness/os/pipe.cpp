#include "os/pipe.h"

#include <bit>
#include <cerrno>

#include "os/io.h"

namespace rankle::os {

void Pipe::open(Description& end) {
  if (is_fifo_ && writers_ == 0) end.writers_before = writers_ever_;
  readers_ += end.reads() ? 1 : 0;
  writers_ += end.writes() ? 1 : 0;
  writers_ever_ += end.writes() ? 1 : 0;
  // Linux wakes whoever waits for a partner, and with them the readers' epolls.
  if ((end.reads() && readers_ == 1) || (end.writes() && writers_ == 1)) notify(kReadable | POLLHUP);
}

bool Pipe::close(const Description& end) {
  readers_ -= end.reads() ? 1 : 0;
  writers_ -= end.writes() ? 1 : 0;
  if ((readers_ == 0) != (writers_ == 0)) notify(kAnyEvent);
  if (readers_ + writers_ > 0) return false;
  for (Page& page : pages_) drop(page);
  return true;
}

void Pipe::drop(Page& page) {
  pages_.remove(page);
  --page_count_;
  io_.heap().release(page.bytes, kPageSize);
  io_.free(page);
}

long Pipe::read(const Description& end, Cursor& bytes) {
  if (!end.reads()) return -EBADF;
  if (bytes.left() == 0) return 0;
  if (pages_.empty()) return has_hung_up(end) || (writers_ == 0 && !end.blocks()) ? 0 : -EAGAIN;
  const bool was_full = page_count_ >= most_pages_;
  size_t done = 0;
  for (Page& page : pages_) {
    const size_t size = bytes.put(page.bytes + page.begin, page.end - page.begin);
    const bool is_packet = page.is_packet;
    done += size;
    page.begin += size;
    if (is_packet || page.begin == page.end) drop(page);
    if (is_packet || bytes.left() == 0) break;
  }
  if (was_full && page_count_ < most_pages_) notify(kWritable);
  return static_cast<long>(done);
}

long Pipe::write(const Description& end, Cursor& bytes) {
  if (!end.writes()) return -EBADF;
  if (bytes.left() == 0) return 0;
  if (readers_ == 0) return -EPIPE;
  size_t done = 0;
  const size_t odd_bytes = bytes.left() % kPageSize;
  if (Page* last = pages_.back(); last != nullptr && !last->is_packet && last->end + odd_bytes <= kPageSize) {
    last->end += done = bytes.take(last->bytes + last->end, odd_bytes);
  }
  for (; bytes.left() > 0 && page_count_ < most_pages_; ++page_count_) {
    auto* memory = static_cast<char*>(io_.heap().allocate(kPageSize));
    pages_.push_back(io_.make<Page>(memory, size_t{0}, bytes.take(memory, kPageSize), (end.flags & O_DIRECT) != 0));
    done += pages_.back()->end;
  }
  notify(kReadable);
  return done == 0 ? -EAGAIN : static_cast<long>(done);
}

uint32_t Pipe::readiness(const Description& end) const {
  uint32_t events = 0;
  if (end.reads()) events |= (pages_.empty() ? 0 : kReadable) | (has_hung_up(end) ? POLLHUP : 0);
  if (end.writes()) events |= (page_count_ < most_pages_ ? kWritable : 0) | (readers_ == 0 ? POLLERR : 0);
  return events;
}

long Pipe::unread() const {
  size_t size = 0;
  for (const Page& page : pages_) size += page.end - page.begin;
  return static_cast<long>(size);
}

long Pipe::set_capacity(size_t bytes) {
  constexpr size_t kLargest = 1 << 20;  // The default of fs.pipe-max-size.
  if (bytes > kLargest) return -EPERM;
  const size_t pages = std::bit_ceil(std::max(bytes, kPageSize)) / kPageSize;
  if (pages < page_count_) return -EBUSY;
  most_pages_ = pages;
  notify(kWritable | POLLERR);
  return capacity();
}

}  // namespace rankle::os
