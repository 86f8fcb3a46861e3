rankle_sources(sources .)
add_library(rankle_reports STATIC ${sources})
target_link_libraries(rankle_reports PUBLIC rankle_trace PRIVATE nlohmann_json::nlohmann_json)
# A report is written once per search, so build time counts for more than speed here.
target_compile_options(rankle_reports PRIVATE -O1 -g0)
rankle_unit_tests(reports_test rankle_reports)
