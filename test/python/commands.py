"""Runs the project's commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FP4_BUILD_DIR", ROOT / "build"))


def find(name):
    """A command of the build, of an installed wheel, or of the system."""
    folders = [
        BUILD / "bin",
        Path(sys.executable).parent,
        os.environ["PATH"],
        "/usr/local/cuda/bin",
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or pytest.skip(
        f"needs {name}"
    )


def run(name, *arguments, stdin=None, status=0, **options):
    """The command's standard output and error."""
    command = [find(name), *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr
