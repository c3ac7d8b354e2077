# What `cmake --install` and the .deb hold, in the components `runtime` and `development`. See docs/install.md.
if(SKBUILD)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# One shared library of every layer's objects. It keeps the ops that only register themselves, and takes in the static
# third-party libraries and the CUDA runtime, so that a user of it needs none of them.
get_property(layers GLOBAL PROPERTY TREADLE_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
# Only our own names are exported, so a program may bring other versions of those libraries. Debian's libz.a links into
# a shared library only on that condition.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/exports.map CONTENT "{ global: *7treadle*; local: *; };\n")
add_library(treadle_shared SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_options(treadle_shared PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive
                    -Wl,--version-script=${PROJECT_BINARY_DIR}/exports.map,-Bsymbolic-functions,--no-undefined)
target_link_libraries(treadle_shared PRIVATE ${layers})
target_compile_features(treadle_shared INTERFACE cxx_std_20)
# The headers hold the layout of classes, which any minor release may change.
set_target_properties(treadle_shared PROPERTIES OUTPUT_NAME treadle EXPORT_NAME treadle VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The run paths lead to the plug-ins, wherever the prefix is moved.
file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(treadle_cli PROPERTIES INSTALL_RPATH $ORIGIN/${from_programs}/treadle)
set_target_properties(treadle_shared PROPERTIES INSTALL_RPATH $ORIGIN/treadle)
# Otherwise CMake reserves their room with empty entries, which mean the working directory.
set_target_properties(treadle_cli treadle_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS treadle_cli COMPONENT runtime)
install(TARGETS treadle_shared EXPORT treadle LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET treadle_mpi)
  install(TARGETS treadle_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/treadle COMPONENT runtime)
endif()
install(FILES cli/completion/treadle.bash RENAME treadle
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT runtime)
# Debian's zsh reads vendor-completions under /usr, and site-functions only under /usr/local.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\" AND EXISTS /etc/debian_version)
    set(folder vendor-completions)
  endif()
  set(data \"${CMAKE_INSTALL_DATADIR}\")
  cmake_path(ABSOLUTE_PATH data BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  file(INSTALL DESTINATION \"\${data}/zsh/\${folder}\" TYPE FILE RENAME _treadle
       FILES \"${PROJECT_SOURCE_DIR}/cli/completion/treadle.zsh\")" COMPONENT runtime)
install(FILES LICENSE RENAME copyright TYPE DOC COMPONENT runtime)
install(FILES README.md CONTRIBUTING.md TYPE DOC COMPONENT runtime)
install(DIRECTORY docs examples TYPE DOC COMPONENT development PATTERN __pycache__ EXCLUDE)

install(CODE "
  include(\"${PROJECT_SOURCE_DIR}/cmake/public_headers.cmake\")
  treadle_install_headers(\"${PROJECT_SOURCE_DIR}/src\" \"${CMAKE_INSTALL_INCLUDEDIR}\")" COMPONENT development)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/treadle)
install(EXPORT treadle NAMESPACE treadle:: FILE treadle-targets.cmake DESTINATION ${package_folder} COMPONENT development)
file(CONFIGURE OUTPUT treadle-config.cmake CONTENT "include(\"\${CMAKE_CURRENT_LIST_DIR}/treadle-targets.cmake\")\n" @ONLY)
write_basic_package_version_file(treadle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/treadle-config.cmake ${PROJECT_BINARY_DIR}/treadle-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} treadle runtime / ${PROJECT_BINARY_DIR} treadle development /)
set(CPACK_PACKAGE_CONTACT "The Treadle project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "run, serve, quantize and train language models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The treadle command, and the C++20 library with its headers and CMake package.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
if(TARGET treadle_mpi)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
endif()
set(CPACK_TREADLE_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/deb_depends.cmake)
set(CPACK_POST_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/deb_size.cmake)
include(CPack)
