// Caches that the program finds warm. They hide the races of a first use, so the report names them.
#pragma once

#include <string_view>

namespace rankle::runtime::private_files {

// The program would have made this folder, had it not been there.
void note_wanted_folder(std::string_view path);
// It has opened one of the user's files to read it.
void note_users_file_read(std::string_view path);

}  // namespace rankle::runtime::private_files
