# Slicer packages only listed files with relative paths, so the lists are gathered rather than typed.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  PaletteSlicerLib/*.py palettelab/*.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  Resources/* palettelab/*)
list(FILTER resources EXCLUDE REGEX "\\.pyc?$|/\\.")

slicerMacroBuildScriptedModule(
  NAME PaletteSlicer
  SCRIPTS PaletteSlicer.py ${scripts}
  RESOURCES ${resources}
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT PaletteSlicer.py)
endif()
