# Helpers that register tests with CTest. They do nothing when RANKLE_TESTS is off.

if(RANKLE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  find_program(RANKLE_PYTEST NAMES pytest-3 pytest REQUIRED)
endif()

# rankle_unit_tests(NAME LIBRARY...): one GoogleTest program from the *_test.cpp files of the current folder.
function(rankle_unit_tests name)
  if(NOT RANKLE_TESTS)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O1 -g0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
endfunction()

# rankle_fuzzer(NAME SOURCE LIBRARY): a libFuzzer target, in the build that tools/fuzz makes.
function(rankle_fuzzer name source library)
  if(RANKLE_FUZZERS)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${library})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()
