if(NOT RANKLE_HAVE_CUDA)
  return()
endif()

# The runtime's ELF reader and patcher. From an archive, they are not exported.
add_library(rankle_watch_patcher STATIC ../../runtime/base/elf_file.cpp ../../runtime/arch/patch.cpp)
rankle_guest_code(rankle_watch_patcher)
target_compile_options(rankle_watch_patcher PRIVATE -ffunction-sections)
target_link_libraries(rankle_watch_patcher PUBLIC rankle_headers)

rankle_sources(sources .)
add_library(rankle_watch SHARED ${sources})
rankle_guest_code(rankle_watch)
target_include_directories(rankle_watch SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${RANKLE_NCCL_INCLUDE})
target_link_libraries(rankle_watch PRIVATE rankle_watch_patcher Threads::Threads ${CMAKE_DL_LIBS})
# The job keeps its own C++ runtime: the unwinder is a private copy, and nothing else is needed.
target_link_options(rankle_watch PRIVATE -static-libgcc LINKER:--as-needed LINKER:--exclude-libs,ALL LINKER:-z,now
                    LINKER:-z,defs LINKER:--gc-sections)
set_target_properties(rankle_watch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${RANKLE_LIBRARY_DIR})
