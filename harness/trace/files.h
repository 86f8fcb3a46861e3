// Reading and writing whole files. Errors are UsageErrors that name the path.
#pragma once

#include <string>
#include <string_view>

namespace rankle::trace {

std::string read_file(const std::string& path);

// Readers see the old content or the new, never a part. Missing folders are created.
void write_file(const std::string& path, std::string_view content);

}  // namespace rankle::trace
