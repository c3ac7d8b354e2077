# The server's version, and its chat page.
set(server_folder ${PROJECT_SOURCE_DIR}/src/treadle/server)
treadle_embed(${PROJECT_BINARY_DIR}/page/page_files.inc FILENAME
              ${server_folder}/page/*.html ${server_folder}/page/*.css ${server_folder}/page/*.js)
set_source_files_properties(${server_folder}/page/page.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/page)
set_source_files_properties(${server_folder}/router.cpp PROPERTIES COMPILE_DEFINITIONS TREADLE_VERSION="${PROJECT_VERSION}")
