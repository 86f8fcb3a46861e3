rankle_sources(sources .)
add_library(rankle_search STATIC ${sources})
target_link_libraries(rankle_search PUBLIC rankle_headers)
rankle_guest_code(rankle_search)

# The strategies, shrinking and exhaustive search are tested together, on toy programs that run on the real world.
if(RANKLE_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/search ${PROJECT_BINARY_DIR}/tests/search)
endif()
