# Runs the module's self-test in the real application, which the pytest suite cannot.
name: Slicer
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read

jobs:
  self-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        release: ["version=5.10.0", "stability=release"]
    steps:
      - uses: actions/checkout@v4
      - name: Install what Slicer needs of the system
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq xvfb libgl1-mesa-dri libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 \
            libxcb-xinerama0 libqt5gui5t64
      - name: Install Slicer and the engine's packages
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 "https://download.slicer.org/download?os=linux&${{ matrix.release }}" \
            | tar -xz -C "$RUNNER_TEMP/slicer" --strip-components=1
          "$RUNNER_TEMP/slicer/bin/PythonSlicer" -m pip install --no-cache-dir torch==2.13.0 safetensors contourpy
      - name: Reload and Test
        run: |
          xvfb-run -a "$RUNNER_TEMP/slicer/Slicer" --testing --no-splash \
            --additional-module-paths "$PWD/SGMaRLLandmarks" --python-script Testing/in_slicer.py
