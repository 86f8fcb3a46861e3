// Tells the program's inotify watches what its steps do to files. It costs nothing while there are none.
#pragma once

#include <sys/inotify.h>

#include <string_view>

namespace rankle::runtime {

bool has_watches();
// `event` is an IN_ flag, with IN_ISDIR for a folder.
void tell_watches(std::string_view path, uint32_t event);
void tell_watches(int fd, uint32_t event);
void tell_watches_of_close(int fd);
void tell_watches_of_removal(std::string_view path, bool is_folder);
void tell_watches_of_rename(std::string_view from, std::string_view to, bool is_folder);

}  // namespace rankle::runtime
