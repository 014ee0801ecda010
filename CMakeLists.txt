cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SGMaRL)

set(EXTENSION_HOMEPAGE "https://github.com/YOUR-ORGANISATION/SlicerSGMaRL")
set(EXTENSION_CONTRIBUTORS "The SGMaRL Landmarks maintainers")
set(EXTENSION_DESCRIPTION "Finds anatomical landmarks in scans, also where the scan cuts off part of the anatomy.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/YOUR-ORGANISATION/SlicerSGMaRL/main/SGMaRL.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/YOUR-ORGANISATION/SlicerSGMaRL/main/docs/panel.png https://raw.githubusercontent.com/YOUR-ORGANISATION/SlicerSGMaRL/main/docs/review.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(SGMaRLLandmarks)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
