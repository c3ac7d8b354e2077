# The WebGPU backend is built where wgpu-native's headers are found. The library is opened only when it is needed, so
# the binary starts without it.
if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(webgpu_cache $ENV{HOME}/.cache/treadle/webgpu)
else()
  set(webgpu_cache $ENV{XDG_CACHE_HOME}/treadle/webgpu)
endif()
find_path(TREADLE_WEBGPU_INCLUDE wgpu.h HINTS ENV TREADLE_WEBGPU_PREFIX ${webgpu_cache} PATH_SUFFIXES include include/webgpu)
find_path(TREADLE_VULKAN_INCLUDE vulkan/vulkan_core.h)
option(TREADLE_WEBGPU "Build the WebGPU backend, if its headers are found" ON)
if(NOT TREADLE_WEBGPU_INCLUDE OR NOT TREADLE_VULKAN_INCLUDE OR CMAKE_CROSSCOMPILING)
  set(TREADLE_WEBGPU OFF)
endif()

# Called once the layers exist.
function(treadle_finish_webgpu)
  if(NOT TREADLE_WEBGPU)
    return()
  endif()
  treadle_embed(${PROJECT_BINARY_DIR}/webgpu/shader_files.inc STEM
                ${PROJECT_SOURCE_DIR}/src/treadle/backends/webgpu/shaders/*.wgsl)
  target_include_directories(treadle_backends_webgpu SYSTEM PRIVATE ${TREADLE_WEBGPU_INCLUDE} ${TREADLE_VULKAN_INCLUDE})
  target_include_directories(treadle_backends_webgpu PRIVATE ${PROJECT_BINARY_DIR}/webgpu)
  target_compile_definitions(treadle_devices PRIVATE TREADLE_HAS_WEBGPU)
endfunction()
