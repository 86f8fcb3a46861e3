# The tests that need no CUDA toolkit write their own PTX. Those in compiled/ run what nvcc makes.
rankle_unit_tests(ptx_test rankle_ptx)
if(RANKLE_HAVE_CUDA)
  add_subdirectory(compiled)
endif()

option(RANKLE_PTX_FUZZER "Build ptx_fuzz, a libFuzzer target for images and PTX (needs clang)" OFF)
if(RANKLE_PTX_FUZZER)
  target_compile_options(rankle_ptx PRIVATE -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  target_link_options(rankle_ptx INTERFACE -fsanitize=address,undefined)
  add_executable(ptx_fuzz module_fuzz.cpp)
  target_link_libraries(ptx_fuzz PRIVATE rankle_ptx)
  target_link_options(ptx_fuzz PRIVATE -fsanitize=fuzzer)
endif()
