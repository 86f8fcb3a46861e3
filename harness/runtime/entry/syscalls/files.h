// Files as objects of the world.
//
// A file is named by its absolute path. Changing one is always a scheduling point. Reading one is a point only if it
// lies in the scratch folder, or if it or its folder has been changed in this schedule.
#pragma once

#include <sys/stat.h>

#include "runtime/core/call.h"

namespace rankle::runtime {

// An absolute path without "." or "..". Symbolic links are not followed.
class Path : public Text<4096> {
 public:
  Path(int directory, const char* path);
};

// The name of the file's object.
uint64_t name_of_path(std::string_view path);
// The object, if actors may be sharing the file; otherwise kNone.
ObjectId shared_file(std::string_view path);
// The object, made if need be.
ObjectId file_object(std::string_view path);
bool is_in_scratch(std::string_view path);
// The system's compilers, headers and libraries are taken to stay as they are, until the program changes one.
bool is_steady(std::string_view path);
bool changed_system_files();

// The scheduling point before reading. Returns the object, or kNone if no step was needed.
ObjectId step_to_read(const Syscall& call, std::string_view path);
ObjectId step_to_read(const Syscall& call, int fd);
void step_on_file(const Syscall& call, ObjectId file, Access access);
// Says how the step's call ended, for the report and the trace hash. Returns `result`.
long note_result(long result, ObjectId file);

// The step in progress has changed this file, or created or removed it.
void note_content_changed(ObjectId file);
void note_file_changed(std::string_view absolute_path);
void note_file_read(std::string_view absolute_path);
// Stands for the list of a folder's entries. Changes to different entries commute, so they read it; a listing writes
// it.
ObjectId listing_of(uint64_t folder_name);

// Makes a call that names a file, and keeps its changes to this schedule.
long run_privately(const Syscall& call, bool was_looked_at = false);
// Whether the descriptor, or the working folder for AT_FDCWD, is on a private copy.
bool is_private(int fd);

// Gives a file that was changed in this schedule its virtual times, and a private copy its original's identity.
void virtualize(struct stat& info, ObjectId file);
void forget_working_directory();

// Descriptors, as a whole.
void note_opened(int fd, std::string_view path, int flags);
void close_all_descriptors();
void close_on_exec_descriptors();
void touch_open_descriptors();
// From now on, this process has something that its forks would share.
void hold_kernel_state();
void release_kernel_state();

long fill_with_random_bytes(void* buffer, size_t size);

}  // namespace rankle::runtime
