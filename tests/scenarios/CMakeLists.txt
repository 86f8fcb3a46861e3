add_executable(scenarios_test loader_test.cpp)
target_link_libraries(scenarios_test PRIVATE scenarios_host GTest::gtest_main)
set_target_properties(scenarios_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
rankle_add_tests(scenarios_test)

if(RANKLE_HAVE_CUDA)
  # A program apart, so that the loader's tests do not load NVRTC and NCCL.
  add_executable(scenarios_gpu_test gpu_test.cpp)
  target_link_libraries(scenarios_gpu_test PRIVATE scenarios_tuning GTest::gtest_main)
  # Outside rankle the program makes no CUDA call, but must load on a machine with no driver.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
  file(CREATE_LINK ${CUDA_cuda_driver_LIBRARY} ${CMAKE_CURRENT_BINARY_DIR}/driver/libcuda.so.1 SYMBOLIC)
  set_target_properties(scenarios_gpu_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                                      BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR}/driver)
  rankle_add_tests(scenarios_gpu_test)
endif()
