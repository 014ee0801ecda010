cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SGMaRL)

set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CONTRIBUTORS "The SGMaRL Landmarks maintainers")
set(EXTENSION_DESCRIPTION "Finds anatomical landmarks in scans, also where the scan cuts off part of the anatomy.")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(SGMaRLLandmarks)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
