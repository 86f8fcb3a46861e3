# The stand-ins for libcudart, libcuda and libnccl. One library holds them all, and a small one for each soname needs it.
if(NOT RANKLE_HAVE_CUDA)
  return()
endif()

set(RANKLE_GPU_LIBRARY_DIR ${RANKLE_LIBRARY_DIR}/gpu)

rankle_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/(cublas|nvml)[^/]*$")
add_library(rankle_cuda SHARED ${sources})
rankle_guest_code(rankle_cuda)
target_compile_options(rankle_cuda PRIVATE -fvisibility=default -fno-semantic-interposition -Wno-deprecated-declarations
    $<$<COMPILE_LANGUAGE:CXX>:-O1>)
target_link_libraries(rankle_cuda PRIVATE rankle_gpu ${CMAKE_DL_LIBS} Threads::Threads)
# A preloaded libstdc++ would take the place of the newer one that a program may bring.
target_link_options(rankle_cuda PRIVATE -static-libstdc++ -static-libgcc LINKER:-Bsymbolic,--gc-sections
    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rankle_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${RANKLE_GPU_LIBRARY_DIR}
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)

# rankle_soname(TARGET SONAME MAJOR): MAJOR is the runtime's version, or 0.
function(rankle_soname target soname major)
  add_library(${target} SHARED calls.S)
  target_compile_definitions(${target} PRIVATE SONAME_MAJOR=${major})
  target_link_libraries(${target} PRIVATE rankle_cuda)
  target_link_options(${target} PRIVATE -nostdlib LINKER:--no-as-needed)
  if(major)
    file(CONFIGURE OUTPUT ${soname}.map CONTENT "${soname} { global: cuda*; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/${soname}.map)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX "" LINKER_LANGUAGE C
      LIBRARY_OUTPUT_DIRECTORY ${RANKLE_GPU_LIBRARY_DIR} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  add_dependencies(rankle_gpu_libraries ${target})
  set(RANKLE_GPU_PRELOAD ${RANKLE_GPU_PRELOAD} ${soname} PARENT_SCOPE)
endfunction()

# The explorer preloads these. A soname that is loaded is never searched for, so no RPATH can bring the real one in.
add_custom_target(rankle_gpu_libraries)
set(RANKLE_GPU_PRELOAD librankle_cuda.so)
rankle_soname(rankle_cudart_13 libcudart.so.13 13)
rankle_soname(rankle_cudart_12 libcudart.so.12 12)
rankle_soname(rankle_cudart_11 libcudart.so.11.0 11)
rankle_soname(rankle_driver libcuda.so.1 0)
rankle_soname(rankle_nccl libnccl.so.2 0)

include(${CMAKE_CURRENT_SOURCE_DIR}/cublas.cmake OPTIONAL)

# The PyTorch adapter ships as source. The explorer compiles it against the user's PyTorch.
file(GLOB adapter_sources CONFIGURE_DEPENDS ../../adapters/pytorch/*)
set(adapter_folder ${RANKLE_LIBRARY_DIR}/pytorch)
add_custom_command(OUTPUT ${adapter_folder}/adapter.cpp DEPENDS ${adapter_sources}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${adapter_folder}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/../../adapters/pytorch ${adapter_folder})
add_custom_target(rankle_pytorch_adapter DEPENDS ${adapter_folder}/adapter.cpp)
add_dependencies(rankle_cuda rankle_pytorch_adapter)

list(JOIN RANKLE_GPU_PRELOAD "\n" preload)
file(CONFIGURE OUTPUT ${RANKLE_GPU_LIBRARY_DIR}/preload.txt CONTENT "${preload}\n")

# `rankle probe` compiles it with the user's nvcc.
configure_file(${PROJECT_SOURCE_DIR}/tools/probe/rules.cu ${RANKLE_LIBRARY_DIR}/probe/rules.cu COPYONLY)
