rankle_unit_tests(gpu_test rankle_gpu)
target_sources(gpu_test PRIVATE oracle.cpp simulator.cpp)
set_target_properties(gpu_test PROPERTIES UNITY_BUILD ON)
