# A user's project. With -DRANKLE_SOURCE=FOLDER it builds rankle too; otherwise it finds an installed one.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(RANKLE_SOURCE)
  include(FetchContent)
  FetchContent_Declare(rankle SOURCE_DIR ${RANKLE_SOURCE})
  FetchContent_MakeAvailable(rankle)
else()
  find_package(rankle 0.1 REQUIRED)
endif()
find_package(GTest REQUIRED)
enable_testing()

add_executable(consumer_test consumer_test.cpp)
target_link_libraries(consumer_test PRIVATE GTest::gtest_main)
rankle_add_tests(consumer_test)
