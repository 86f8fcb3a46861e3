cmake_minimum_required(VERSION 3.22)
project(rankle VERSION 0.1.0 LANGUAGES C CXX ASM
        DESCRIPTION "Deterministic concurrency test harness for GPU software")

include(cmake/settings.cmake)
include(cmake/testing.cmake)

foreach(part
    harness/trace harness/search harness/world harness/os harness/gpu/ptx harness/gpu harness/runtime
    harness/runtime/entry/cuda harness/watch harness/watch/recorder reports harness/explorer tools harness/gtest
    harness/python fixtures scenarios tests packaging)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
