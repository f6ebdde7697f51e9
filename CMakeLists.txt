cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(PaletteSlicer)

set(EXTENSION_CONTRIBUTORS "The PaletteSlicer developers")
set(EXTENSION_DESCRIPTION "Segmentation that survives a change of scanner contrast.")
set(EXTENSION_HOMEPAGE "" CACHE STRING "Address of the project's page, for the extension catalog")
set(EXTENSION_ICONURL "" CACHE STRING "Address of Resources/PaletteSlicer.png, for the extension catalog")
set(EXTENSION_SCREENSHOTURLS "" CACHE STRING "Addresses of screenshots, for the extension catalog")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(PaletteSlicer)

# Not beside the module, where Slicer would run each as one.
file(GLOB batch_scripts CONFIGURE_DEPENDS scripts/slicer_*.py)
install(FILES LICENSE ${batch_scripts}
  DESTINATION ${Slicer_INSTALL_SHARE_DIR}/PaletteSlicer COMPONENT RuntimeLibraries)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
