set(MODULE_NAME SGMaRLLandmarks)

# Only what is listed is packaged. A test compares these lists with the folder.
set(MODULE_PYTHON_SCRIPTS
  SGMaRLLandmarks.py
  SGMaRLLandmarksLib/__init__.py
  SGMaRLLandmarksLib/logic.py
  SGMaRLLandmarksLib/measurements.py
  SGMaRLLandmarksLib/measurements_section.py
  SGMaRLLandmarksLib/point_lists.py
  SGMaRLLandmarksLib/requirements.py
  SGMaRLLandmarksLib/search_runner.py
  SGMaRLLandmarksLib/self_test.py
  SGMaRLLandmarksLib/trail_view.py
  SGMaRLLandmarksLib/volumes.py
  SGMaRLLandmarksLib/widget.py
  sgmarl/__init__.py
  sgmarl/__main__.py
  sgmarl/anatomy/__init__.py
  sgmarl/anatomy/craniometry.py
  sgmarl/anatomy/skull.py
  sgmarl/anatomy/vault.py
  sgmarl/api.py
  sgmarl/batch.py
  sgmarl/bundled/__init__.py
  sgmarl/calibration.py
  sgmarl/checkpoint.py
  sgmarl/cli.py
  sgmarl/deepmaq/__init__.py
  sgmarl/deepmaq/augmentation.py
  sgmarl/deepmaq/environment.py
  sgmarl/deepmaq/network.py
  sgmarl/deepmaq/objectives.py
  sgmarl/deepmaq/patches.py
  sgmarl/deepmaq/pyramid.py
  sgmarl/deepmaq/replay.py
  sgmarl/deepmaq/votes.py
  sgmarl/deepssm/__init__.py
  sgmarl/deepssm/correction.py
  sgmarl/deepssm/library.py
  sgmarl/deepssm/network.py
  sgmarl/deepssm/shape_model.py
  sgmarl/deepssm/symmetry.py
  sgmarl/demo.py
  sgmarl/device.py
  sgmarl/errors.py
  sgmarl/evaluation.py
  sgmarl/files/__init__.py
  sgmarl/files/atomic.py
  sgmarl/files/datasets.py
  sgmarl/files/dicom.py
  sgmarl/files/folders.py
  sgmarl/files/images.py
  sgmarl/files/integrity.py
  sgmarl/files/itk.py
  sgmarl/files/markups.py
  sgmarl/files/picture.py
  sgmarl/files/tables.py
  sgmarl/geometry.py
  sgmarl/image.py
  sgmarl/landmarks.py
  sgmarl/model.py
  sgmarl/networks.py
  sgmarl/optimiser.py
  sgmarl/population.py
  sgmarl/pose_search.py
  sgmarl/randomness.py
  sgmarl/scout.py
  sgmarl/search.py
  sgmarl/settings.py
  sgmarl/tensor_file.py
  sgmarl/trails.py
  sgmarl/trainer.py
  sgmarl/training.py
  sgmarl/training_set.py
  sgmarl/validation.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/SGMaRLLandmarks.png
  Resources/UI/SGMaRLLandmarks.ui
  sgmarl/bundled/head-ct-average.nii.gz
  sgmarl/bundled/head-ct.safetensors
  sgmarl/bundled/mouse-skull-average.nii.gz
  sgmarl/bundled/mouse-skull.safetensors
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
