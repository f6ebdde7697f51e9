cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(PaletteSlicer)

set(EXTENSION_CONTRIBUTORS "The PaletteSlicer developers")
set(EXTENSION_DESCRIPTION "Segmentation that survives a change of scanner contrast.")
set(EXTENSION_HOMEPAGE "" CACHE STRING "Address of the project's page, for the extension catalog")
set(EXTENSION_ICONURL "" CACHE STRING "Address of Resources/PaletteSlicer.png, for the extension catalog")
set(EXTENSION_SCREENSHOTURLS "" CACHE STRING "Addresses of screenshots, for the extension catalog")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(PaletteSlicer)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
