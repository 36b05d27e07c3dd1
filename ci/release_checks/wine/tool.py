#!/usr/bin/env python3
"""Runs a compiler or linker command from Windows's setuptools with this machine's LLVM.

Wine's headers and import libraries replace those of Microsoft's SDK.
"""

import os
import re
import shutil
import sys
from pathlib import Path

HEADERS = Path("/usr/include/wine/wine")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")


def build_compile_command(name: str, arguments: list[str]) -> list[str]:
    if name == "cl":
        if any(argument.startswith(("/clang:", "-m", "-f")) for argument in arguments):
            sys.exit(f"MSVC does not support {arguments}")
        # Clang's optimizer is not representative of MSVC's, so disable it for a faster build.
        arguments = [*arguments, "/Od", "-D__forceinline=__inline"]
    return [
        *filter(None, [shutil.which("ccache")]),
        "clang-cl-19",
        *(argument.removeprefix("/Tc") for argument in arguments),  # ccache does not support /Tc
        *(f"-imsvc{HEADERS / directory}" for directory in ("msvcrt", "windows")),
        f"-FI{os.path.relpath(Path(__file__).with_name('sdk.h'))}",
        "-D_UCRT",
        "-Wno-unused",
        "-Wno-incompatible-library-redeclaration",
        "-GS-",  # the stack cookie is defined in Microsoft's static library
    ]


def build_link_command(arguments: list[str]) -> list[str]:
    libraries = [
        LIBRARIES / f"lib{name}.a" for name in ("winecrt0", "ucrtbase", "kernel32", "ntdll")
    ]
    defaults = [f"/NODEFAULTLIB:{name}" for name in ("msvcrt", "oldnames", "uuid")]
    return ["lld-link-19", *arguments, *map(str, libraries), *defaults, "/ENTRY:DllMainCRTStartup"]


if __name__ == "__main__":
    name, *arguments = (
        re.sub(r"[Zz]:(?=/)", "", argument.replace("\\", "/")) for argument in sys.argv[1:]
    )
    command = (
        build_link_command(arguments) if name == "link" else build_compile_command(name, arguments)
    )
    os.execvp(command[0], command)
