set(images)

# compile_image(OUTPUT COMMAND...): runs a command of the CUDA toolkit in the build folder.
macro(compile_image output input)
  add_custom_command(OUTPUT ${output} COMMAND ${ARGN} DEPENDS ${input} VERBATIM)
  list(APPEND images ${output})
endmacro()

foreach(name kernels library_kernels)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu)
  compile_image(${name}.ptx ${source}
      ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -arch=compute_80 -lineinfo -ptx ${source} -o ${name}.ptx)
endforeach()

# One small module in each of the forms that a program can load.
set(small ${CMAKE_CURRENT_SOURCE_DIR}/small.ptx)
set(pack ${CUDAToolkit_BIN_DIR}/fatbinary -64)
set(machine_code --image3=kind=elf,sm=80,file=small.cubin)
set(both ${machine_code} --image3=kind=ptx,sm=80,file=${small})
compile_image(small.cubin ${small} ${CUDAToolkit_BIN_DIR}/ptxas -arch=sm_80 ${small} -o small.cubin)
compile_image(lineinfo.cubin ${small} ${CUDAToolkit_BIN_DIR}/ptxas -arch=sm_80 -lineinfo ${small} -o lineinfo.cubin)
compile_image(no_ptx.fatbin small.cubin ${pack} --create=no_ptx.fatbin --compress-all ${machine_code})
compile_image(plain.fatbin small.cubin ${pack} --create=plain.fatbin --compress=false ${both})
compile_image(default.fatbin small.cubin ${pack} --create=default.fatbin --compress-all ${both})
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  set(lz4 --compress-mode=speed)
endif()
compile_image(lz4.fatbin small.cubin ${pack} --create=lz4.fatbin --compress-all ${lz4} ${both})

add_custom_target(ptx_images DEPENDS ${images})
add_library(rankle_ptx_images INTERFACE)
add_dependencies(rankle_ptx_images ptx_images)
target_compile_definitions(rankle_ptx_images INTERFACE RANKLE_PTX_IMAGES="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(rankle_ptx_images INTERFACE rankle_ptx)

rankle_unit_tests(ptx_kernels_test rankle_ptx_images)
target_include_directories(ptx_kernels_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

add_executable(ptx_benchmark EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/benchmarks/ptx.cpp)
target_link_libraries(ptx_benchmark PRIVATE rankle_ptx_images)
