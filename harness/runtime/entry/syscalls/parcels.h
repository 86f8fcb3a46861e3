// Descriptors on their way from one process to another (SCM_RIGHTS). The kernel's descriptor waits, with a ticket, in a
// real socket that all of a worker's processes inherit.
#pragma once

#include "os/io.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime {

os::Parcel wrap_descriptor(int fd);
// Both use the parcel up.
int unwrap_descriptor(const os::Parcel& parcel, bool close_on_exec);
void drop_descriptor(const os::Parcel& parcel);

}  // namespace rankle::runtime
