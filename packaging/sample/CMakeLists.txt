cmake_minimum_required(VERSION 3.26...3.31)
project(sample LANGUAGES C)

option(SAMPLE_CUDA "Embed the CUDA kernel" OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)

add_library(samplecore SHARED native/session.c native/dense.c)
target_include_directories(samplecore PUBLIC native)
target_compile_definitions(samplecore PRIVATE SAMPLE_BUILDING)

if(SAMPLE_CUDA)
  # A fat binary is the same for every host, and plain C can launch it through the driver.
  # So the GPU variant needs no CUDA library to import, and cross-builds like the CPU one.
  find_program(SAMPLE_NVCC NAMES $ENV{CUDACXX} nvcc REQUIRED)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80 90)
  endif()
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
    string(REGEX MATCH "^[0-9]+[af]?" number ${architecture})
    if(NOT architecture MATCHES "-virtual$")
      list(APPEND targets -gencode arch=compute_${number},code=sm_${number})
    endif()
    if(NOT architecture MATCHES "-real$")
      list(APPEND targets -gencode arch=compute_${number},code=compute_${number})
    endif()
  endforeach()
  if(MSVC)
    list(APPEND targets -ccbin ${CMAKE_C_COMPILER})
  endif()
  add_custom_command(
    OUTPUT kernel.c
    COMMAND ${SAMPLE_NVCC} --fatbin ${targets} dense.cu -o ${CMAKE_CURRENT_BINARY_DIR}/dense.fatbin
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_BINARY_DIR} -P embed.cmake
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/native
    DEPENDS native/dense.cu native/embed.cmake
    VERBATIM)
  target_sources(samplecore PRIVATE native/gpu_cuda.c ${CMAKE_CURRENT_BINARY_DIR}/kernel.c)
  target_link_libraries(samplecore PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(samplecore PRIVATE native/gpu_none.c)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI native/module.c)
target_link_libraries(_core PRIVATE samplecore)
if(APPLE)
  set_target_properties(_core PROPERTIES INSTALL_RPATH @loader_path)
else()
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

install(TARGETS _core LIBRARY DESTINATION sample)
if(WIN32)
  install(FILES $<TARGET_FILE:samplecore> DESTINATION sample)
else()
  install(TARGETS samplecore LIBRARY DESTINATION sample)
endif()
