# The HTML report's style and scripts are compiled in.
file(READ page/style.css page_style)
set(page_script "")
foreach(script common graph overview timeline main)
  file(READ page/${script}.js text)
  string(APPEND page_script "${text}")
endforeach()
file(GLOB page_files page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
configure_file(page/assets.h.in page_assets.h @ONLY)

rankle_sources(sources .)
add_library(rankle_reports STATIC ${sources})
target_include_directories(rankle_reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rankle_reports PUBLIC rankle_trace PRIVATE nlohmann_json::nlohmann_json)
# A report is written once per search, so build time counts for more than speed here.
target_compile_options(rankle_reports PRIVATE -O1 -g0)
rankle_unit_tests(reports_test rankle_reports)
