# Planted bugs, each with its fix, for measuring the search. See docs/search.md.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(corpus ${sources})
target_include_directories(corpus PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(corpus PRIVATE Threads::Threads)
target_compile_options(corpus PRIVATE -O1)
set_target_properties(corpus PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} UNITY_BUILD ON
                      UNITY_BUILD_BATCH_SIZE 0)

add_executable(search_benchmark ${PROJECT_SOURCE_DIR}/tools/benchmarks/search.cpp)
target_compile_definitions(search_benchmark PRIVATE RANKLE_CORPUS="$<TARGET_FILE:corpus>")
target_compile_options(search_benchmark PRIVATE -O0 -g0)
target_link_libraries(search_benchmark PRIVATE rankle_explorer fmt::fmt)
add_dependencies(search_benchmark corpus)
