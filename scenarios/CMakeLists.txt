# Programs that drive the fixtures. They link NVIDIA's own libraries; rankle puts its stand-ins there at run time.
if(NOT RANKLE_TESTS)
  return()
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/corpus/CMakeLists.txt)
  add_subdirectory(corpus)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/scenarios)

add_library(scenarios_host STATIC common/program.cpp loader/cases.cpp)
target_link_libraries(scenarios_host PUBLIC fixtures_host)

add_executable(loader_threads loader/loader_threads.cpp)
target_link_libraries(loader_threads PRIVATE scenarios_host)

add_custom_target(scenarios DEPENDS loader_threads)

if(RANKLE_HAVE_CUDA)
  # A custom command, because enabling CMake's CUDA language for one kernel would slow every configure step.
  add_custom_command(
    OUTPUT multiply.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_75 -g -Xcompiler -fPIC -c
            ${CMAKE_CURRENT_SOURCE_DIR}/loader/multiply.cu -o multiply.o
    DEPENDS loader/multiply.cu loader/multiply.h
    VERBATIM)
  add_executable(loader_replicas loader/loader_replicas.cpp multiply.o)
  target_link_libraries(loader_replicas PRIVATE scenarios_host fixtures_gpu)

  add_library(scenarios_tuning STATIC autotuner/communicator.cpp autotuner/tuning.cpp)
  target_include_directories(scenarios_tuning SYSTEM PUBLIC ${RANKLE_NCCL_INCLUDE})
  target_link_libraries(scenarios_tuning PUBLIC scenarios_host fixtures_autotuner ${RANKLE_NCCL_LIBRARY})

  add_executable(autotuner_ranks autotuner/autotuner_ranks.cpp)
  target_link_libraries(autotuner_ranks PRIVATE scenarios_tuning)

  add_dependencies(scenarios loader_replicas autotuner_ranks)
endif()

# The regression tests, which use rankle's header and so stay out of this folder.
add_subdirectory(${PROJECT_SOURCE_DIR}/tests/scenarios tests)
