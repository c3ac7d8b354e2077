# A toolchain file for 64-bit Arm Linux, with Debian's cross compiler. `./dev tier4 neon` uses it.
# ARM64_SYSROOT names a folder of unpacked arm64 packages; the C and C++ libraries come with the compiler.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)  # notes on how g++ 10 changed the calling convention

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARM64_SYSROOT)
if(NOT IS_DIRECTORY "${ARM64_SYSROOT}/usr/include")
  message(FATAL_ERROR "Pass -DARM64_SYSROOT=FOLDER, a folder of unpacked arm64 packages that holds usr/include.")
endif()
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${ARM64_SYSROOT}/usr/include)
set(CMAKE_FIND_ROOT_PATH ${ARM64_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${ARM64_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
