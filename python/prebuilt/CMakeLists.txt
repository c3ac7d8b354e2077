# Stands in for the project where TREADLE_PREBUILT names a finished build: the wheel is packed from that one.
cmake_minimum_required(VERSION 3.25)
project(treadle_prebuilt NONE)
install(CODE "
  execute_process(COMMAND \"${CMAKE_COMMAND}\" --install \"$ENV{TREADLE_PREBUILT}\" --component python --strip
                  --prefix \"\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)" COMPONENT python)
