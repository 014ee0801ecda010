"""The self-test, inside the real application: Slicer --testing --python-script Testing/in_slicer.py"""

import traceback

import slicer

try:
    from SGMaRLLandmarks import SGMaRLLandmarksTest

    SGMaRLLandmarksTest().runTest()
except Exception:
    traceback.print_exc()
    slicer.util.exit(1)
else:
    slicer.util.exit(0)
