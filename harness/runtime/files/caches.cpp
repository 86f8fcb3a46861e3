#include "runtime/files/caches.h"

#include <fcntl.h>

#include "runtime/base/words.h"
#include "runtime/core/carrier.h"
#include "runtime/files/location.h"

namespace rankle::runtime::private_files {
namespace {

Static<LongText> working_folder;
Static<Text<1024>> sentence;

uint64_t wanted(std::string_view folder) { return ~trace::hash_text(folder); }

// Empty if the file is in no folder that looks like a cache.
std::string_view cache_of(std::string_view path) {
  const std::string_view folder = os::folder_of(path);
  if (contains(folder, "/lib/") || contains(folder, "-packages") || folder.ends_with("__pycache__")) return {};
  bool holds_caches = false;
  for (std::string_view rest = folder; !rest.empty();) {
    const std::string_view name = take_item(rest, '/');
    const bool is_cache = name.ends_with("cache") || name.ends_with("Cache") || name.starts_with("torchinductor_") ||
                          is_listed(name, "caches,torch_extensions,.triton");
    if (holds_caches || (is_cache && (name != ".cache" || rest.empty()))) return {folder.begin(), name.end()};
    holds_caches = is_cache;
  }
  return shared().station.lookups.contains(wanted(folder)) ? folder : std::string_view();
}

}  // namespace

void note_wanted_folder(std::string_view path) { shared().station.lookups.insert(wanted(path)); }

void note_users_file_read(std::string_view path) {
  const std::string_view cache = cache_of(path);
  world::World& world = the_world();
  if (cache.empty() || os::is_under(world.journal().text(world.my_process().command), cache)) return;
  if (path_of(kSelf, AT_FDCWD, *working_folder) == 0 && os::is_under(*working_folder, cache)) return;
  sentence->truncate(0);
  world.journal().remark(
      *sentence << "The program found the cache " << cache
                << " warm, which hides the races of a first use. --empty-folder makes it look empty.");
}

}  // namespace rankle::runtime::private_files
