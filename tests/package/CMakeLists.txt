# Installs this build, and uses it as another project would.
foreach(name headers examples deb)
  add_test(NAME package_${name} COMMAND ${PYTHON3} -B -m unittest test_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # Each `cmake --install` writes its manifest into the build folder.
  set_tests_properties(package_${name} PROPERTIES LABELS integration RESOURCE_LOCK install ENVIRONMENT
                       "TREADLE_BUILD=${PROJECT_BINARY_DIR};CXX=${CMAKE_CXX_COMPILER};CUDA_VISIBLE_DEVICES=;TREADLE_WEBGPU=off")
endforeach()
