# Every dependency is a system package; nothing is vendored or downloaded.
find_package(Threads REQUIRED)

function(treadle_require_header header package)
  string(MAKE_C_IDENTIFIER "HEADER_${header}" variable)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "${header} is missing. Install it with: apt-get install ${package}")
  endif()
endfunction()

# Declares the target treadle::NAME, which links the given libraries.
function(treadle_dependency name)
  add_library(treadle::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(treadle::${name} INTERFACE ${ARGN})
endfunction()

treadle_require_header(fmt/core.h libfmt-dev)
treadle_require_header(nlohmann/json.hpp nlohmann-json3-dev)
treadle_require_header(CLI/CLI.hpp libcli11-dev)
treadle_require_header(boost/beast.hpp libboost-dev)
treadle_require_header(pcre2.h libpcre2-dev)
treadle_require_header(utf8proc.h libutf8proc-dev)
treadle_require_header(pugixml.hpp libpugixml-dev)
treadle_require_header(zlib.h zlib1g-dev)

find_path(EIGEN_FOLDER Eigen/Core PATH_SUFFIXES eigen3)
if(NOT EIGEN_FOLDER)
  message(FATAL_ERROR "Eigen is missing. Install it with: apt-get install libeigen3-dev")
endif()
# Only the files that include it get its flags. Its assertions would abort, and the ops check those things first.
set_source_files_properties(
  src/treadle/backends/cpu/linalg/eigenvalues.cpp
  src/treadle/backends/cpu/linalg/orthogonal.cpp
  src/treadle/backends/cpu/linalg/solve.cpp
  PROPERTIES COMPILE_OPTIONS "-isystem;${EIGEN_FOLDER};-DEIGEN_NO_DEBUG;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

# Static, so that the binary starts on a machine that has none of them.
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
treadle_dependency(unicode ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
find_library(PUGIXML_LIBRARY NAMES libpugixml.a pugixml REQUIRED)
find_library(Z_LIBRARY NAMES libz.a z REQUIRED)
treadle_dependency(containers ${PUGIXML_LIBRARY} ${Z_LIBRARY})

treadle_dependency(download)
find_package(CURL)
find_package(OpenSSL COMPONENTS Crypto)
if(CURL_FOUND AND OpenSSL_FOUND)
  target_link_libraries(treadle::download INTERFACE CURL::libcurl OpenSSL::Crypto)
  target_compile_definitions(treadle::download INTERFACE TREADLE_HAS_CURL)
elseif(SKBUILD)  # pip would show no warning
  message(FATAL_ERROR "Downloads need libcurl and OpenSSL. Install them with: apt-get install libcurl4-openssl-dev libssl-dev")
endif()

treadle_dependency(line_editing)
find_path(EDIT_HEADER histedit.h)
find_library(EDIT_STATIC NAMES libedit.a edit)
if(EDIT_STATIC AND EDIT_HEADER)
  target_link_libraries(treadle::line_editing INTERFACE ${EDIT_STATIC})
  foreach(needed tinfo bsd md)  # by a static libedit
    find_library(${needed}_LIBRARY lib${needed}.a)
    if(${needed}_LIBRARY)
      target_link_libraries(treadle::line_editing INTERFACE ${${needed}_LIBRARY})
    endif()
  endforeach()
  target_compile_definitions(treadle::line_editing INTERFACE TREADLE_HAS_LIBEDIT)
endif()
