"""Compiles and links the modules of setup.py for macOS, with Zig's Clang and linker.

Usage, from macos.sh: macos.py ARCHITECTURE ZIG_DIRECTORY PYTHON_PREFIX PATTERN. CFLAGS come last.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy
from setuptools import Extension

architecture, zig_directory, python_prefix, pattern = sys.argv[1:]
ZIG = f"{zig_directory}/zig"
MACOS_VERSION = "11.0"  # MACOSX_DEPLOYMENT_TARGET in pyproject.toml
OUTPUT_DIRECTORY = Path("build", f"macos-{architecture}")


def list_extensions() -> list[Extension]:
    """Return the extensions that setup.py declares on a Mac."""
    runpy.run_path("setup.py")  # Its imports must see the real platform.
    with (
        mock.patch("sys.platform", "darwin"),
        mock.patch.dict(os.environ, ARCHFLAGS=f"-arch {architecture}"),
        mock.patch("setuptools.setup") as setup,
    ):
        runpy.run_path("setup.py", run_name="__main__")
    return setup.call_args.kwargs["ext_modules"]


def build_extension(extension: Extension) -> bool:
    """Return whether `extension` compiles and links, with every symbol resolved."""
    (source,) = extension.sources
    object_path = OUTPUT_DIRECTORY / f"{extension.name}.o"
    system_directories = [
        Path(zig_directory, "lib/include"),
        Path(zig_directory, "lib/libc/include/any-darwin-any"),
        *Path(python_prefix).glob("include/python3.*"),
    ]
    include_directories = [
        f"{python_prefix}/site/numpy/_core/include" if path == numpy.get_include() else path
        for path in extension.include_dirs
    ]
    # Unlike `zig cc`, `zig clang` takes the flags of setup.py unchanged.
    compile_command = [
        ZIG, "clang", f"--target={architecture}-apple-macos{MACOS_VERSION}", "-nostdinc",
        "-DNDEBUG", "-Werror=unguarded-availability",
        *(f"-isystem{path}" for path in system_directories),
        *(f"-I{path}" for path in include_directories),
        *(f"-D{name}={value}" for name, value in extension.define_macros),
        *extension.extra_compile_args, *shlex.split(os.environ.get("CFLAGS", "")),
        "-c", source, "-o", object_path,
    ]  # fmt: skip
    # A real build leaves Python's symbols undefined, which would hide any other undefined symbol.
    link_command = [
        ZIG, "build-lib", "-dynamic", "-lc", "-fno-compiler-rt", "-fno-ubsan-rt",
        "-target", f"{architecture.replace('arm64', 'aarch64')}-macos.{MACOS_VERSION}",
        object_path, *Path(python_prefix).glob("lib/libpython3.*.dylib"),
        f"-femit-bin={object_path.with_suffix('.so')}",
    ]  # fmt: skip
    return not (subprocess.call(compile_command) or subprocess.call(link_command))


if __name__ == "__main__":
    extensions = [item for item in list_extensions() if re.search(pattern, item.name)]
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = zip(extensions, pool.map(build_extension, extensions), strict=True)
        failed_names = [extension.name for extension, is_built in results if not is_built]
    print(
        f"{architecture}: {len(extensions) - len(failed_names)} of {len(extensions)} modules linked"
    )
    sys.exit(" ".join(failed_names) or not extensions)
