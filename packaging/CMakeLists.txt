# Install rules and packages. The installed tree is relocatable: bin/rankle finds ../lib/rankle, as in the build tree.
if(NOT TARGET rankle)
  return()
endif()

# Sets `out` to the targets in and below `folder` that build a file into lib/rankle.
function(rankle_library_targets out folder)
  set(found)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(libraries ${target} LIBRARY_OUTPUT_DIRECTORY)
    get_target_property(programs ${target} RUNTIME_OUTPUT_DIRECTORY)
    cmake_path(IS_PREFIX RANKLE_LIBRARY_DIR "${libraries}" library_is_there)
    cmake_path(IS_PREFIX RANKLE_LIBRARY_DIR "${programs}" program_is_there)
    if(library_is_there OR program_is_there)
      list(APPEND found ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    rankle_library_targets(below ${child})
    list(APPEND found ${below})
  endforeach()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

add_executable(rankle::rankle ALIAS rankle)

add_custom_command(
  OUTPUT rankle.1
  COMMAND ${CMAKE_COMMAND} -DRANKLE=$<TARGET_FILE:rankle> -DVERSION=${PROJECT_VERSION}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/man_page.cmake
  DEPENDS rankle man_page.cmake rankle.1.in
  VERBATIM)

# Everything that is installed, and no test.
rankle_library_targets(libraries ${PROJECT_SOURCE_DIR})
add_custom_target(rankle_all ALL DEPENDS rankle.1)
add_dependencies(rankle_all rankle ${libraries})

option(RANKLE_INSTALL "Add rankle's install rules" ${PROJECT_IS_TOP_LEVEL})
if(NOT RANKLE_INSTALL)
  return()
endif()

install(TARGETS rankle rankle_gtest EXPORT rankle RUNTIME DESTINATION bin)
install(DIRECTORY ${RANKLE_LIBRARY_DIR}/ DESTINATION lib/rankle USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/harness/gtest/include/ DESTINATION include)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rankle.1 DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME rankle)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/rankle)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/rankle OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/rankle)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/scenarios/pytorch DESTINATION share/rankle PATTERN __pycache__ EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(rankle-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT rankle NAMESPACE rankle:: FILE rankle-targets.cmake DESTINATION lib/cmake/rankle)
install(FILES rankle-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/rankle-config-version.cmake
              ${PROJECT_SOURCE_DIR}/harness/gtest/add_tests.cmake
        DESTINATION lib/cmake/rankle)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The rankle authors")
  set(CPACK_PACKAGE_FILE_NAME rankle-${PROJECT_VERSION}-linux-x86_64)
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "rankle runs an unmodified program under many schedules, on virtual GPUs,\nand replays every failure exactly.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${RANKLE_LIBRARY_DIR})
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, rr")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
