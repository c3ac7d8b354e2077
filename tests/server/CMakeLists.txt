add_executable(scripted_server scripted_server.cpp)
target_link_libraries(scripted_server PRIVATE treadle_server)

set(environment TREADLE_BINARY=$<TARGET_FILE:treadle_cli> TREADLE_SCRIPTED_SERVER=$<TARGET_FILE:scripted_server>
                TREADLE_NGINX=${cache}/nginx/usr/sbin/nginx)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM stem)
  string(REPLACE "test_" "server_" name ${stem})
  add_test(NAME ${name} COMMAND ${cache}/clients/bin/python -B -m unittest ${stem}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS integration ENVIRONMENT "${environment}")
endforeach()
