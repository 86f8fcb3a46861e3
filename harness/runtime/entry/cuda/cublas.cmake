# The stand-ins for cuBLAS, cuBLASLt and NVML. NVIDIA's own need a real driver.

# rankle_companion(TARGET FILE_NAME SOURCE...): a library that is preloaded beside the virtual GPUs.
macro(rankle_companion target file_name)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} PREFIX "" SUFFIX ""
      LIBRARY_OUTPUT_DIRECTORY ${RANKLE_GPU_LIBRARY_DIR} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  add_dependencies(rankle_gpu_libraries ${target})
  list(APPEND RANKLE_GPU_PRELOAD ${file_name})
endmacro()

# Exports the functions with this prefix and nothing else, in particular no part of the C++ library.
function(rankle_export_only target prefix)
  file(CONFIGURE OUTPUT ${target}.map CONTENT "{ global: ${prefix}*; local: *; };\n")
  rankle_guest_code(${target})
  target_compile_options(${target} PRIVATE -fvisibility=default)
  target_link_libraries(${target} PRIVATE rankle_headers)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:-Bsymbolic,--gc-sections
      LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
endfunction()

rankle_companion(rankle_nvml libnvidia-ml.so.1 nvml.cpp)
rankle_export_only(rankle_nvml nvml)

find_path(RANKLE_CUBLAS_INCLUDE cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT RANKLE_CUBLAS_INCLUDE)
  message(STATUS "rankle: the CUDA toolkit has no cuBLAS headers. Left out: cuBLAS on the virtual GPUs.")
  return()
endif()

# Every function that the headers declare gets a fallback. cuSOLVER also imports one that they do not.
set(calls cublasSetEnvironmentMode)
foreach(header cublas_api.h cublasLt.h cublasXt.h cublas.h)
  file(READ ${RANKLE_CUBLAS_INCLUDE}/${header} declarations)
  string(REGEX MATCHALL "cublas[A-Z][A-Za-z0-9_]*\\(" found "${declarations}")
  list(APPEND calls ${found})
endforeach()
list(TRANSFORM calls REPLACE "\\(" "")
list(REMOVE_DUPLICATES calls)
list(JOIN calls "\nfallback " calls)
file(CONFIGURE OUTPUT cublas_calls.inc CONTENT "fallback ${calls}\n")

rankle_companion(rankle_cublas librankle_cublas.so cublas.cpp cublas_lt.cpp cublas_product.cpp cublas_calls.S)
rankle_export_only(rankle_cublas cublas)
target_include_directories(rankle_cublas SYSTEM PRIVATE ${RANKLE_CUBLAS_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rankle_cublas PRIVATE rankle_cuda rankle_ptx)

# These hold nothing but their soname, and the symbol version of the same name.
foreach(major 11 12 13)
  foreach(library cublas cublasLt)
    set(target rankle_${library}_${major})
    set(soname lib${library}.so.${major})
    rankle_companion(${target} ${soname} cublas_calls.S)
    file(CONFIGURE OUTPUT ${soname}.map CONTENT "${soname} { local: *; };\n")
    target_compile_definitions(${target} PRIVATE SONAME_ONLY)
    target_link_libraries(${target} PRIVATE rankle_cublas)
    target_link_options(${target} PRIVATE -nostdlib LINKER:--no-as-needed
        LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/${soname}.map)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  endforeach()
endforeach()
