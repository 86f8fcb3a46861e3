if(NOT RANKLE_HAVE_CUDA)
  return()
endif()

rankle_sources(sources .)
add_library(rankle_watch SHARED ${sources})
rankle_guest_code(rankle_watch)
target_include_directories(rankle_watch SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${RANKLE_NCCL_INCLUDE})
target_link_libraries(rankle_watch PRIVATE rankle_headers Threads::Threads ${CMAKE_DL_LIBS})
# The job keeps its own C++ runtime: the unwinder is a private copy, and nothing else is needed.
target_link_options(rankle_watch PRIVATE -static-libgcc LINKER:--as-needed LINKER:--exclude-libs,ALL LINKER:-z,now
                    LINKER:-z,defs)
set_target_properties(rankle_watch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${RANKLE_LIBRARY_DIR})
