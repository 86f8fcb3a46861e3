add_library(rankle_gtest INTERFACE)
add_library(rankle::gtest ALIAS rankle_gtest)
set_target_properties(rankle_gtest PROPERTIES EXPORT_NAME gtest)
target_include_directories(rankle_gtest INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:include>)
target_compile_features(rankle_gtest INTERFACE cxx_std_17)
target_link_libraries(rankle_gtest INTERFACE ${CMAKE_DL_LIBS})

include(add_tests.cmake)
