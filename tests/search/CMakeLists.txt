rankle_unit_tests(search_test rankle_world rankle_trace)
file(GLOB tested CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/harness/explorer/exhaust*.cpp ${PROJECT_SOURCE_DIR}/harness/explorer/shrink*.cpp)
target_sources(search_test PRIVATE toy.cpp toy_programs.cpp ${tested})
