# Compiler settings, output folders and optional dependencies that all parts share.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "rankle runs on x86-64 Linux only.")
endif()

option(RANKLE_TESTS "Build the tests, fixtures, scenarios and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RANKLE_WERROR "Treat compiler warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(RANKLE_CUDA "Build the virtual GPUs if the CUDA toolkit and nccl.h are found" ON)
option(RANKLE_FUZZERS "Instrument the code for libFuzzer, and add its targets (needs clang)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of an installed tree, so the command finds its libraries the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(RANKLE_LIBRARY_DIR ${PROJECT_BINARY_DIR}/lib/rankle)

if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g1)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(RANKLE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror>)
endif()
if(RANKLE_FUZZERS)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(RANKLE_CCACHE ccache)
if(RANKLE_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${RANKLE_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${RANKLE_CCACHE})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(RANKLE_HAVE_CUDA OFF)
set(RANKLE_CUDA_HEADERS "" CACHE STRING "Folders with the headers of CUDA, cuBLAS and NCCL, in place of a toolkit")
if(RANKLE_CUDA AND RANKLE_CUDA_HEADERS AND NOT RANKLE_TESTS)
  set(CUDAToolkit_INCLUDE_DIRS ${RANKLE_CUDA_HEADERS})
  find_path(RANKLE_NCCL_INCLUDE nccl.h HINTS ${RANKLE_CUDA_HEADERS} REQUIRED)
  set(RANKLE_HAVE_CUDA ON)
elseif(RANKLE_CUDA)
  find_package(CUDAToolkit QUIET)
  find_path(RANKLE_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(RANKLE_NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(CUDAToolkit_FOUND AND RANKLE_NCCL_INCLUDE AND RANKLE_NCCL_LIBRARY)
    set(RANKLE_HAVE_CUDA ON)
  endif()
endif()
if(NOT RANKLE_HAVE_CUDA)
  message(STATUS "rankle: no CUDA toolkit with NCCL. Left out: --gpus, `rankle watch`, and the GPU fixtures and tests.")
endif()

# Headers are included by their path below harness/ or the project's root.
add_library(rankle_headers INTERFACE)
target_include_directories(rankle_headers INTERFACE ${PROJECT_SOURCE_DIR}/harness ${PROJECT_SOURCE_DIR})

# Sets `out` to the sources in the given folders, without their tests, benchmarks and fuzzers.
function(rankle_sources out)
  set(sources)
  foreach(folder ${ARGN})
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.S)
    list(APPEND sources ${found})
  endforeach()
  list(FILTER sources EXCLUDE REGEX "_(test|bench|fuzz)\\.cpp$")
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Applies the rules for code that is loaded into other people's processes.
function(rankle_guest_code target)
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE
      -fasynchronous-unwind-tables "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
endfunction()
