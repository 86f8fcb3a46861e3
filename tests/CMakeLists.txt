if(NOT RANKLE_TESTS)
  return()
endif()

# One CTest test for each folder of end-to-end tests.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
list(TRANSFORM files REPLACE "/.*" "")
list(REMOVE_DUPLICATES files)
foreach(area ${files})
  add_test(NAME e2e_${area} COMMAND ${RANKLE_PYTEST} -q -rs -p no:cacheprovider -m "not slow" ${CMAKE_CURRENT_SOURCE_DIR}/${area})
  set_tests_properties(e2e_${area} PROPERTIES TIMEOUT 1500 ENVIRONMENT "RANKLE_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()
