include_guard(GLOBAL)
include(GoogleTest)

# rankle_add_tests(TARGET [options of gtest_discover_tests...])
#
# Lets the GoogleTest program TARGET include <rankle/gtest.h>, and registers each of its tests with CTest.
function(rankle_add_tests target)
  target_link_libraries(${target} PRIVATE rankle::gtest)
  target_compile_definitions(${target} PRIVATE RANKLE_COMMAND="$<TARGET_FILE:rankle::rankle>")
  # Under FetchContent or add_subdirectory, the command and its libraries are part of this build.
  if(TARGET rankle_all)
    add_dependencies(${target} rankle_all)
  endif()
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST ${ARGN})
endfunction()
