# Writes OUTPUT, a list of {name, text} literals for the files that match the patterns after PART, which is FILENAME or
# STEM. CMake runs again when one of them changes.
function(treadle_embed output part)
  file(GLOB paths CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(table "")
  foreach(path IN LISTS paths)
    cmake_path(GET path ${part} name)
    file(READ ${path} text)
    string(APPEND table "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@table@" @ONLY)
endfunction()
