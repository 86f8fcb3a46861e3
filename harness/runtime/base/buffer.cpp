#include "runtime/base/buffer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace rankle::runtime {
namespace {

constexpr size_t kCapacity = size_t{2} << 30;
constexpr size_t kMostRead = kCapacity / 2;  // Leaves room for the small things that follow a large file.

}  // namespace

Buffer::Buffer() {
  const long address =
      sys(SYS_mmap, nullptr, kCapacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address < 0) run_out("there is no memory left for rankle in the program");
  data_ = reinterpret_cast<char*>(address);
}

Buffer::~Buffer() { sys(SYS_munmap, data_, kCapacity); }

char* Buffer::grow(size_t bytes) {
  if (bytes > kCapacity - size_) run_out("the program used more files than rankle can keep track of");
  size_ += bytes;
  return data_ + size_ - bytes;
}

void Buffer::append(std::string_view bytes) { std::memcpy(grow(bytes.size()), bytes.data(), bytes.size()); }

bool Buffer::read_from(long fd, size_t most) {
  while (most > 0) {
    if (size_ >= kMostRead) return false;
    const long count = sys(SYS_read, fd, data_ + size_, std::min(most, kMostRead - size_));
    if (count == -EINTR) continue;
    if (count <= 0) return count == 0;
    size_ += count;
    most -= count;
  }
  return true;
}

File::File(const char* path, int flags, unsigned mode) : fd_(sys(SYS_open, path, flags | O_CLOEXEC, mode)) {}

bool File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const long count = sys(SYS_write, fd_, bytes.data(), bytes.size());
    if (count == -EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(count);
  }
  return is_open();
}

}  // namespace rankle::runtime
