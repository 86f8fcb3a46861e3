# Static, so that the stand-in CUDA library does not bring a second copy of either into a process that has its own.
find_library(RANKLE_LZ4 NAMES liblz4.a lz4 REQUIRED)
find_library(RANKLE_ZSTD NAMES libzstd.a zstd REQUIRED)

rankle_sources(sources . instructions)
add_library(rankle_ptx STATIC ${sources})
target_link_libraries(rankle_ptx PUBLIC rankle_headers PRIVATE ${RANKLE_LZ4} ${RANKLE_ZSTD})
target_link_options(rankle_ptx INTERFACE LINKER:--exclude-libs,liblz4.a:libzstd.a)
# Parsing the standard headers once for several files halves the time to build.
set_target_properties(rankle_ptx PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
# A multiplication and an addition that PTX keeps apart must round twice.
target_compile_options(rankle_ptx PRIVATE -fvisibility=hidden -ffp-contract=off -fno-math-errno -fno-trapping-math -O3
    -mprefer-vector-width=512)

if(RANKLE_TESTS AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/tests)
  add_subdirectory(tests)
endif()
