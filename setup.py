"""Builds the compiled modules. The kernels are translated once and compiled per target.

By default they are compiled for this processor and for the portable target, `plain`.
PROXIM_LEVELS=all builds every SIMD target, and PROXIM_LEVELS=plain,avx2 only those.
PROXIM_BOUNDS_CHECKS=1 makes a debug build with Cython's checks on.
Delete build/ after changing either variable.

On Windows the SIMD kernels need clang-cl on the PATH, since MSVC has no vector types.
"""

import os
import shutil
import sys
import sysconfig
from collections.abc import Collection
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

GENERATED_DIRECTORY = Path("build", "cython")
# All modules share one copy of Cython's memoryview code. Cython also lists the last part of this
# name in sys.modules.
SHARED_MODULE = "proxim._engine._proxim_cython"
WINDOWS = sys.platform == "win32"
CLANG_CL_TARGET = {"win-amd64": "x86_64", "win-arm64": "aarch64"}.get(sysconfig.get_platform())
CLANG_CL = shutil.which("clang-cl") if WINDOWS and CLANG_CL_TARGET else None
MSVC = WINDOWS and not CLANG_CL
HAS_BOUNDS_CHECKS = os.environ.get("PROXIM_BOUNDS_CHECKS") == "1"
REQUESTED_TARGETS = os.environ.get("PROXIM_LEVELS")

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
EXTENDED_TARGETS = {
    "x86_64": {
        "avx2": AVX2,
        "avx2_vnni": [*AVX2, "-mavxvnni"],
        "avx512": AVX512,
        "avx512_vnni": [*AVX512, "-mavx512vnni", "-mavx512vpopcntdq"],
    },
    "arm64": {"neon_dotprod": ["-march=armv8.2-a+dotprod"]},
}
# These targets have only integer kernels, and take all others from their base target.
BASE_TARGETS = {"neon_dotprod": "baseline", "avx2_vnni": "avx2", "avx512_vnni": "avx512"}
# The names that NumPy's versions have for a target's instruction set.
NUMPY_FEATURES = {"avx2": {"X86_V3", "AVX2"}, "avx512": {"X86_V4", "AVX512_SKX"}}
PLATFORM_TAGS = {
    "x86_64": ("x86_64", "amd64", "universal2"),
    "arm64": ("aarch64", "arm64", "universal2"),
}
# A SIMD target is skipped if the compiler or assembler does not support its instruction.
RECENT_INSTRUCTIONS = {
    "avx2_vnni": "%{vex%} vpdpbusd %%ymm0, %%ymm0, %%ymm0",
    "avx512_vnni": "vpdpbusd %%zmm0, %%zmm0, %%zmm0",
    "neon_dotprod": "sdot v0.4s, v0.16b, v0.16b",
}

# Contraction is off so that only multiply_add fuses: results must be bit-identical in all loops.
OPTIMIZE = ["-O1", "-g1"] if HAS_BOUNDS_CHECKS else ["-O3", "-g0"]
FLAGS = ["/O2", "/std:c11"] if MSVC else [*OPTIMIZE, "-ffp-contract=off", "-fno-math-errno"]
# These flags and MODULE_SIZE_FLAGS keep the wheel under 5 MB.
if sys.platform == "linux" and not HAS_BOUNDS_CHECKS:
    FLAGS += ["-fno-asynchronous-unwind-tables", "-fno-plt"]
# Cython copies the code for these options into every module. None of it runs in a loop over pairs.
MODULE_SIZE_FLAGS = [
    "-DCYTHON_COMPRESS_STRINGS=0",
    "-DCYTHON_FAST_THREAD_STATE=0",
    "-DCYTHON_USE_PYLONG_INTERNALS=0",
]
# By default GCC spills a tile's registers: its allocator considers at most 100 loops per function,
# and on Arm it hoists loads and unrolls less. Clang ignores these flags.
ARM_TILE_FLAGS = ["-fno-schedule-insns", "--param=max-completely-peeled-insns=800"]
TILE_FLAGS = ["--param=ira-max-loops-num=1000"] if sys.platform == "linux" else []
TILE_FLAGS += ARM_TILE_FLAGS if sysconfig.get_platform() == "linux-aarch64" else []
ALWAYS_INLINE = "__forceinline" if MSVC else "inline __attribute__((always_inline))"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": HAS_BOUNDS_CHECKS,
    "initializedcheck": HAS_BOUNDS_CHECKS,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def get_simd_targets(platform: str) -> dict[str, list[str]]:
    """Return the flags of each SIMD target for `platform`, a platform tag or macOS's ARCHFLAGS."""
    architectures = [
        name for name, tags in PLATFORM_TAGS.items() if any(tag in platform for tag in tags)
    ]
    simd_targets = {"plain": ["-DPROXIM_PLAIN_C"]} | ({"baseline": []} if architectures else {})
    for architecture in architectures:
        # A universal build compiles for both architectures, so each flag must name its own.
        prefix = [f"-Xarch_{architecture}"] if len(architectures) > 1 else []
        for simd_target, flags in EXTENDED_TARGETS[architecture].items():
            simd_targets[simd_target] = [argument for flag in flags for argument in (*prefix, flag)]
    return simd_targets


def list_native_targets(available_targets: Collection[str]) -> list[str]:
    """Return "plain", the fastest base target that this processor supports, and its extension."""
    extensions = numpy.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    supported = (name for name in available_targets if NUMPY_FEATURES.get(name, set()) & features)
    base = [*supported][-1:] or ["baseline"]
    return [name for name in available_targets if BASE_TARGETS.get(name, name) in ("plain", *base)]


def select_simd_targets() -> dict[str, list[str]]:
    # The build may be a cross-compilation, and a 32-bit Python may report a 64-bit platform.
    architecture_flags = os.environ.get("ARCHFLAGS") if sys.platform == "darwin" else None
    platform = architecture_flags or sysconfig.get_platform()
    simd_targets = get_simd_targets(platform if sys.maxsize > 2**32 and not MSVC else "")
    if REQUESTED_TARGETS == "all":
        return simd_targets
    names = REQUESTED_TARGETS.split(",") if REQUESTED_TARGETS else list_native_targets(simd_targets)
    if not set(names) <= set(simd_targets):
        sys.exit(f"PROXIM_LEVELS is {REQUESTED_TARGETS!r}; use all or {','.join(simd_targets)}")
    selected = {*names, *(BASE_TARGETS.get(name) for name in names)}
    return {name: flags for name, flags in simd_targets.items() if name in selected}


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        # Initialize the compiler before the threads race on it, unless cross-compilation did so.
        if WINDOWS and not self.compiler.initialized:
            self.compiler.initialize(self.plat_name)
        if CLANG_CL:
            self.use_clang_cl()
        if not REQUESTED_TARGETS or REQUESTED_TARGETS == "all":
            self.extensions[:] = filter(self.can_build, self.extensions)
        super().build_extensions()

    def use_clang_cl(self) -> None:
        """Compile with clang-cl, since setuptools ignores CC on Windows. MSVC still links."""
        self.compiler.cc = CLANG_CL
        self.compiler.compile_options.remove("/GL")
        target = f"--target={CLANG_CL_TARGET}-pc-windows-msvc"
        for extension in self.extensions:
            flags = extension.extra_compile_args
            extension.extra_compile_args = [target, *(f"/clang:{flag}" for flag in flags)]

    def can_build(self, extension: Extension) -> bool:
        simd_target = extension.name.removeprefix("proxim._kernels.").rpartition("_")[0]
        if simd_target not in RECENT_INSTRUCTIONS:
            return True
        architecture_macro = (
            "__aarch64__" if simd_target in EXTENDED_TARGETS["arm64"] else "__x86_64__"
        )
        probe_source = GENERATED_DIRECTORY / f"try_{simd_target}.c"
        statement = f'__asm__("{RECENT_INSTRUCTIONS[simd_target]}" : : : "memory");'
        probe_source.write_text(
            f"void f(void) {{\n#ifdef {architecture_macro}\n{statement}\n#endif\n}}\n"
        )
        try:
            self.compiler.compile(
                [probe_source.as_posix()],
                self.build_temp,
                extra_postargs=extension.extra_compile_args,
            )
        except CompileError:
            self.warn(f"the compiler cannot build {extension.name}, which is left out")
            return False
        return True


def translate_extensions(*extensions: Extension) -> list[Extension]:
    return cythonize(
        list(extensions),
        build_dir=str(GENERATED_DIRECTORY),
        nthreads=os.cpu_count() if len(extensions) > 1 else 0,
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_MODULE,
    )


def make_kernel_extensions() -> list[Extension]:
    (kernels,) = translate_extensions(
        Extension("proxim._kernels.kernels", ["proxim/_kernels/kernels.pyx"])
    )
    translated = Path(kernels.sources[0])
    extensions, simd_targets = [], select_simd_targets()
    for simd_target, flags in simd_targets.items():
        # Beside a SIMD target, "plain" is only a fallback, so it is compiled for size and quickly.
        size_flags = ["-Os"] if simd_target == "plain" and len(simd_targets) > 1 else []
        for bits in (64, 32):
            name = f"{simd_target}_f{bits}"
            source = translated.with_name(f"{name}.c")
            text = (
                f"#define PyInit_kernels PyInit_{name}\n"
                f"#define PROXIM_IS_F64 {int(bits == 64)}\n"
                f"#define PROXIM_IS_BASE_TARGET {int(simd_target not in BASE_TARGETS)}\n"
                f"#define CYTHON_INLINE {ALWAYS_INLINE}\n"
                f'#include "{translated.name}"\n'
            )
            if not source.exists() or source.read_text() != text:
                source.write_text(text)
            extensions.append(
                Extension(
                    f"proxim._kernels.{name}",
                    [source.as_posix()],
                    include_dirs=["proxim/_kernels"],
                    depends=[translated.as_posix(), "proxim/_kernels/simd/vector.h"],
                    extra_compile_args=FLAGS + TILE_FLAGS + flags + size_flags,
                )
            )
    return extensions


def make_module_extensions() -> list[Extension]:
    """Return an extension for every other .pyx file, and one for SHARED_MODULE."""
    paths = sorted(set(Path("proxim").rglob("*.pyx")) - {Path("proxim/_kernels/kernels.pyx")})
    extensions = [
        Extension(
            ".".join(path.with_suffix("").parts),
            [path.as_posix()],
            include_dirs=[numpy.get_include(), "proxim/include"],
            depends=["proxim/include/proxim.h"],
            define_macros=[
                ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
                ("CYTHON_INLINE", ALWAYS_INLINE),  # removes the overhead of borrowed views
            ],
            extra_compile_args=FLAGS + MODULE_SIZE_FLAGS,
        )
        for path in paths
    ]
    shared_module = Extension(
        SHARED_MODULE,
        [SHARED_MODULE.replace(".", "/") + ".c"],
        extra_compile_args=FLAGS + MODULE_SIZE_FLAGS,
    )
    return translate_extensions(*extensions, shared_module)


if __name__ == "__main__":
    setup(
        ext_modules=make_kernel_extensions() + make_module_extensions(),
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
