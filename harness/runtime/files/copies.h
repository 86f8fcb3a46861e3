// Making the user's files private, just before they change.
#pragma once

#include "runtime/files/location.h"

namespace rankle::runtime::private_files {

// Gives a folder of the user's, and those above it, twins in the private tree.
void merge(std::string_view folder);
// From now on the private tree alone says what is at the location. What the user has there is left behind.
void take_over(Location& at, bool was_there);
// The same, with a copy of what is there. `info` is from Location::look. Returns an error if it cannot be read.
long copy_up(Location& at, const struct stat& info, bool with_content = true);
// If the location is another name of a file that has been copied, it now leads to the copy.
void follow_copy(Location& at);

// The program has opened this file of the user's, in some schedule.
void note_opened(const struct stat& info);
bool was_opened(const struct stat& info);

// Opens the copy of the user's file that `fd` is open on. Negative if there is none.
long open_copy(int fd, int flags);
// Gives a copy the inode number and the count of links that the original would have.
void show_original(struct stat& info);
// Takes the link that snapshots keep out of the count.
void hide_attic(struct stat& info);

}  // namespace rankle::runtime::private_files
