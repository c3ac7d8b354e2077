# What a wheel holds beside the Python files. The run path of the module leads to the MPI plug-in.
set(component COMPONENT python EXCLUDE_FROM_ALL)
set_target_properties(treadle_python PROPERTIES INSTALL_RPATH $ORIGIN/bin BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS treadle_python LIBRARY DESTINATION treadle ${component})
file(MAKE_DIRECTORY ${package}/bin)
install(TARGETS treadle_cli RUNTIME DESTINATION treadle/bin ${component})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/treadle ${package}/bin/treadle SYMBOLIC)
if(TARGET treadle_mpi)
  install(TARGETS treadle_mpi LIBRARY DESTINATION treadle/bin ${component})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libtreadle_mpi.so ${package}/bin/libtreadle_mpi.so SYMBOLIC)
endif()
install(CODE "
  include(\"${CMAKE_CURRENT_SOURCE_DIR}/carry_libraries.cmake\")
  carry_libraries(\"\${CMAKE_INSTALL_PREFIX}/treadle\" $<TARGET_FILE_NAME:treadle_python>)" ${component})
