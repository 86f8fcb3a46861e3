# The names of the system calls, from the kernel's header.
find_file(RANKLE_SYSCALL_HEADER asm/unistd_64.h PATH_SUFFIXES x86_64-linux-gnu REQUIRED)
file(STRINGS ${RANKLE_SYSCALL_HEADER} calls REGEX "^#define __NR_")
list(TRANSFORM calls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "entries[\\2].name = \"\\1\"@SEMICOLON@")
list(JOIN calls "\n" calls)
set(SEMICOLON ";")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/system_call_names.inc CONTENT "${calls}\n")

rankle_sources(sources .)
add_library(rankle_os STATIC ${sources})
target_link_libraries(rankle_os PUBLIC rankle_world)
target_include_directories(rankle_os PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
rankle_guest_code(rankle_os)
rankle_unit_tests(os_test rankle_os)
