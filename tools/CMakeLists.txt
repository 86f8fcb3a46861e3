find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

rankle_sources(sources rankle)
add_executable(rankle ${sources})
target_compile_definitions(rankle PRIVATE RANKLE_VERSION="${PROJECT_VERSION}")
# The command line is not hot, and its library is slow to compile.
target_compile_options(rankle PRIVATE -O0 -g0)
target_link_libraries(rankle PRIVATE rankle_explorer rankle_reports rankle_watch_analysis
    CLI11::CLI11 tomlplusplus::tomlplusplus)
# The wheel puts the command's libraries there. Unlike a RUNPATH, an RPATH also serves what those need in turn.
target_link_options(rankle PRIVATE LINKER:--disable-new-dtags)
set_target_properties(rankle PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/rankle/bundled")
foreach(library rankle_gpu_libraries rankle_watch)
  if(TARGET ${library})
    add_dependencies(rankle ${library})
  endif()
endforeach()

if(RANKLE_TESTS)
  add_executable(system_call_page system_call_page.cpp)
  target_link_libraries(system_call_page PRIVATE rankle_os fmt::fmt)
  set_target_properties(system_call_page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME system_call_page COMMAND sh -c "\"$0\" | diff - docs/system-calls.md" $<TARGET_FILE:system_call_page>
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

if(RANKLE_TESTS AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks/CMakeLists.txt)
  add_subdirectory(benchmarks)
endif()

rankle_fuzzer(inputs_fuzz "inputs_fuzz.cpp;../harness/explorer/suppressions.cpp;../harness/os/address.cpp" rankle_trace)
