find_library(RANKLE_LIBDW dw REQUIRED)
find_library(RANKLE_LIBELF elf REQUIRED)
find_library(RANKLE_LIBZYDIS Zydis REQUIRED)

rankle_sources(sources .)
add_library(rankle_explorer STATIC ${sources})
target_link_libraries(rankle_explorer
    PUBLIC rankle_trace rankle_world rankle_os ${RANKLE_LIBDW} ${RANKLE_LIBELF} ${RANKLE_LIBZYDIS} Threads::Threads)
add_dependencies(rankle_explorer rankle_runtime)
rankle_unit_tests(explorer_test rankle_explorer)
