PYTHON ?= python3
BIN := .venv/bin

# What Qt and VTK need to open a window on a virtual screen, on Debian and Ubuntu.
SCREEN_PACKAGES := xvfb xauth libgl1-mesa-dri libglx-mesa0 libgl1 libegl1 libosmesa6 libxkbcommon-x11-0 \
	libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxcb-xinerama0 libxcb-image0 \
	libxcb-render-util0 libdbus-1-3 fonts-dejavu-core
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
ON_SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run -a -s "-screen 0 1600x1000x24")

.PHONY: demo test lint screen screenshot

demo: .venv/engine-installed
	$(BIN)/sgmarl demo -o demo

test: lint screen
	OMP_NUM_THREADS=1 $(ON_SCREEN) $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/tools-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

screenshot: .venv/tools-installed screen
	PYTHONPATH=$(CURDIR)/SGMaRLLandmarks:$(CURDIR)/Testing $(ON_SCREEN) $(BIN)/python docs/screenshot.py

screen:
	@if command -v apt-get >/dev/null && ! dpkg -s $(SCREEN_PACKAGES) >/dev/null 2>&1; then \
		$(AS_ROOT) apt-get update -qq && \
		$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(SCREEN_PACKAGES); \
	fi

.venv/engine-installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable .
	touch $@

.venv/tools-installed: .venv/engine-installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
