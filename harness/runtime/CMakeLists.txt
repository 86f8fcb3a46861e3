# Zydis is not linked: arch/zydis.cpp loads this copy.
find_path(RANKLE_ZYDIS_INCLUDE Zydis/Zydis.h REQUIRED)
find_library(RANKLE_ZYDIS Zydis REQUIRED)
file(REAL_PATH ${RANKLE_ZYDIS} zydis)
configure_file(${zydis} ${RANKLE_LIBRARY_DIR}/decoder COPYONLY)

rankle_sources(sources ../os base arch core core/restore core/spin files entry entry/syscalls entry/threads
    adapters/mpi adapters/openmp adapters/python adapters/sanitizers adapters/sanitizers/light adapters/tools)
add_library(rankle_runtime SHARED ${sources})
rankle_guest_code(rankle_runtime)
target_include_directories(rankle_runtime PRIVATE ${PROJECT_BINARY_DIR}/harness/os)
target_include_directories(rankle_runtime SYSTEM PRIVATE ${RANKLE_ZYDIS_INCLUDE})
target_link_libraries(rankle_runtime PUBLIC rankle_headers)
# initfirst: take control before any other library's constructor runs.
target_link_options(rankle_runtime PRIVATE -static-libgcc
    "LINKER:-z,initfirst,-z,now,-z,defs,-Bsymbolic,--exclude-libs,ALL,--as-needed"
    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_target_properties(rankle_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${RANKLE_LIBRARY_DIR})

# What a step runs through is compiled as one unit, so that it is inlined across files.
rankle_sources(core ../search ../world)
list(APPEND core core/steps.cpp core/carrier.cpp entry/threads/mutex.cpp)
target_sources(rankle_runtime PRIVATE ${core})
set_source_files_properties(${core} PROPERTIES UNITY_GROUP step)
set_target_properties(rankle_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
