# The tests that need no CUDA toolkit write their own PTX. Those in compiled/ run what nvcc makes.
rankle_unit_tests(ptx_test rankle_ptx)
if(RANKLE_HAVE_CUDA)
  add_subdirectory(compiled)
endif()

rankle_fuzzer(ptx_fuzz module_fuzz.cpp rankle_ptx)
