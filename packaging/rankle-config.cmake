# find_package(rankle) gives the targets rankle::rankle and rankle::gtest, and the function rankle_add_tests.
include("${CMAKE_CURRENT_LIST_DIR}/rankle-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/add_tests.cmake")
