"""Runs the tests against proxim as installed in `.venv`. Arguments go to pytest.

It creates `.venv` if necessary, and builds proxim only if that install is absent or out of date.
"""

import os
import re
import subprocess
import sys
import time
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".pxd", ".pxi", ".h"}


def list_requirements(*extras: str) -> list[str]:
    """Return the requirements for building and running proxim with `extras`, except proxim."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = settings["project"]
    requirements = settings["build-system"]["requires"] + project["dependencies"]
    for extra in extras:
        for requirement in project["optional-dependencies"][extra]:
            if match := re.fullmatch(rf"{project['name']}\[(.*)\]", requirement):
                requirements += list_requirements(*match[1].split(","))
            else:
                requirements.append(requirement)
    return list(dict.fromkeys(requirements))


def find_install_record(environment: Path) -> Path | None:
    """Return proxim's RECORD in `environment`. Its modification time is that of the install."""
    site_packages = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
    return next(environment.glob(f"{site_packages}/proxim-*.dist-info/RECORD"), None)


def read_python_modules(package: Path) -> dict[Path, bytes]:
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}


def is_up_to_date(environment: Path, checkout: Path) -> bool:
    """Return whether the install has the Python modules of `checkout`, and no source is newer."""
    if (record := find_install_record(environment)) is None:
        return False
    package, installed_package = checkout / "proxim", record.parents[1] / "proxim"
    sources = [path for path in package.rglob("*") if path.suffix in SOURCE_SUFFIXES]
    sources += checkout / "setup.py", checkout / "pyproject.toml"
    if max(path.stat().st_mtime for path in sources) > record.stat().st_mtime:
        return False
    return read_python_modules(installed_package) == read_python_modules(package)


def run_module(*arguments: str) -> None:
    # Without PYTHONPATH, the source directory cannot shadow the installed package.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.call([PYTHON, "-P", "-m", *arguments], cwd=ROOT, env=variables):
        sys.exit(status)


def install_proxim() -> None:
    print(f"Building proxim in {ENVIRONMENT}; a first build takes minutes.", flush=True)
    start_time = time.time()
    # setuptools would also package the copies of deleted modules.
    for path in list(ROOT.glob("build/lib*/**/*.py")):
        path.unlink()
    # An isolated build has a new copy of Cython's .pxd files, and so recompiles every module.
    run_module(
        "pip", "install", "--quiet", "--no-compile", "--no-deps", "--no-build-isolation", "."
    )
    # A source that was edited during the build must count as newer than the install.
    os.utime(find_install_record(ENVIRONMENT), (start_time, start_time))


if __name__ == "__main__":
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run_module("pip", "install", "--quiet", "--no-compile", *list_requirements("test"))
    if not is_up_to_date(ENVIRONMENT, ROOT):
        install_proxim()
    run_module("pytest", *sys.argv[1:])
