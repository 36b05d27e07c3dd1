"""Builds a Cython extension against the C API, as a downstream package would."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import proxim as px

TESTS_DIRECTORY, PACKAGE_DIRECTORY = Path(__file__).parent, Path(px.__file__).parent


def build_probe(name, output_directory, include_directory=None):
    """Compile `name`.pyx in `output_directory`, and return the imported module."""
    include_directory = str(include_directory or px.get_include())
    source_root = str(PACKAGE_DIRECTORY.parent)
    script = f"""
from Cython.Build import cythonize
from setuptools import Extension, setup
probe = Extension({name!r}, ["{name}.pyx"], include_dirs=[{include_directory!r}],
                  extra_compile_args={["-O0"] if os.name == "posix" else []})
setup(ext_modules=cythonize([probe], include_path=[{source_root!r}], language_level=3,
                            compiler_directives={{"freethreading_compatible": True}}))
"""
    shutil.copy(TESTS_DIRECTORY / f"{name}.pyx", output_directory)
    subprocess.run(
        [sys.executable, "-c", script, "-q", "build_ext", "-i"], cwd=output_directory, check=True
    )
    (path,) = [*output_directory.glob("*.so"), *output_directory.glob("*.pyd")]
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
