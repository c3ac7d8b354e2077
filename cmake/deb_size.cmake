# Runs at the end of `cpack`, whose Installed-Size counts the library again for each link to it.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
file(GLOB_RECURSE paths "${CPACK_TEMPORARY_DIRECTORY}/usr/*")
set(kibibytes 0)
foreach(path IN LISTS paths)
  set(bytes 1)
  if(NOT IS_SYMLINK "${path}")
    file(SIZE "${path}" bytes)
  endif()
  math(EXPR kibibytes "${kibibytes} + (${bytes} + 1023) / 1024")
endforeach()

# Only the small control archive is packed again, in its place.
execute_process(COMMAND sh -ec [[
  mkdir resized && cd resized
  archive=$(ar t "$1" | grep ^control.tar)
  dpkg-deb --control "$1" control
  sed -i "s/^Installed-Size:.*/Installed-Size: $2/" control/control
  tar --create --auto-compress --file "$archive" --owner root --group root --directory control .
  ar r "$1" "$archive"]] sh "${CPACK_PACKAGE_FILES}" ${kibibytes}
  WORKING_DIRECTORY "${CPACK_TOPLEVEL_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)
