# The tests that need no CUDA toolkit write their own PTX. Those in compiled/ run what nvcc makes.
rankle_unit_tests(ptx_test rankle_ptx)
if(RANKLE_HAVE_CUDA)
  add_subdirectory(compiled)
endif()

# Again with fewer vector instructions than the processor may have.
foreach(test ptx_test ptx_kernels_test)
  foreach(level 0 1)
    if(TARGET ${test})
      add_test(NAME ${test}_vectors_${level} COMMAND ${test})
      set_tests_properties(${test}_vectors_${level} PROPERTIES ENVIRONMENT RANKLE_VECTORS=${level})
    endif()
  endforeach()
endforeach()

rankle_fuzzer(ptx_fuzz module_fuzz.cpp rankle_ptx)
