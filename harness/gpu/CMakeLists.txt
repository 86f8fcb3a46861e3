if(NOT RANKLE_HAVE_CUDA)
  return()
endif()

rankle_sources(sources . nccl)
add_library(rankle_gpu STATIC ${sources})
target_include_directories(rankle_gpu SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${RANKLE_NCCL_INCLUDE})
target_link_libraries(rankle_gpu PUBLIC rankle_ptx rankle_world)
rankle_guest_code(rankle_gpu)
target_compile_options(rankle_gpu PRIVATE -ftree-vectorize)
# Parsing the standard and CUDA headers once for several files halves the time to build.
set_target_properties(rankle_gpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)

if(RANKLE_TESTS)
  add_subdirectory(tests)
endif()
