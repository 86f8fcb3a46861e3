rankle_sources(sources .)
add_library(rankle_trace STATIC ${sources})
target_link_libraries(rankle_trace PUBLIC rankle_headers fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
rankle_unit_tests(trace_test rankle_trace)
