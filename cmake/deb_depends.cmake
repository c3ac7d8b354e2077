# Runs during `cpack`. The package depends on what the program and the library link. CPack's own search would add what
# the optional plug-in links, which is all of Open MPI.
if(CPACK_GENERATOR STREQUAL DEB)
  set(folder "${CPACK_TREADLE_BUILD}/shlibdeps")
  file(WRITE "${folder}/debian/control" "")  # dpkg-shlibdeps wants one
  execute_process(COMMAND dpkg-shlibdeps -O ../treadle ../libtreadle.so WORKING_DIRECTORY "${folder}"
                  OUTPUT_VARIABLE found ERROR_VARIABLE complaints RESULT_VARIABLE status)
  if(NOT status EQUAL 0 OR NOT found MATCHES "shlibs:Depends=([^\n]+)")
    message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed: ${status}\n${complaints}")
  endif()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, ${CMAKE_MATCH_1}")
endif()
