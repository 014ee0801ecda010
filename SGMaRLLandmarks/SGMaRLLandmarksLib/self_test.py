"""What Reload and Test runs inside the application."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from sgmarl.bundled import sample_scan

from .logic import SGMaRLLandmarksLogic


class SGMaRLLandmarksTest(ScriptedLoadableModuleTest):
    """Adds to the scene and never clears it, since the scene may hold unsaved work."""

    def runTest(self) -> None:
        self.test_landmarks_are_found_in_the_sample()

    def test_landmarks_are_found_in_the_sample(self) -> None:
        logic = SGMaRLLandmarksLogic()
        volume = slicer.util.loadVolume(str(sample_scan()))
        points = logic.detect(volume)
        labels = [points.GetNthControlPointLabel(index) for index in range(points.GetNumberOfControlPoints())]
        self.assertEqual(labels, logic.loadModel().labels)
        found = sum(points.GetNthControlPointSelected(index) for index in range(len(labels)))
        self.assertGreater(found, 0.8 * len(labels))
        self.delayDisplay("Test passed")
