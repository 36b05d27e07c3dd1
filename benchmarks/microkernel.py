"""Estimate the microkernel's fraction of peak throughput on processors that are not available.

python benchmarks/microkernel.py [--mca llvm-mca-19] [--shape 4x2] [--levels avx2]

It compiles the float32 loops alone, and passes their assembly to llvm-mca's model of each core. The
fraction is the cycles that the core's multiply-add units need for the loop's products, divided by
the cycles of the model. The model does not include caches. It needs GCC for x86-64 and for Arm.
"""

import argparse
import re
import runpy
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize

KERNELS = Path(__file__).parents[1] / "proxim" / "_kernels"
TERMS = {"cosine": "PRODUCT", "Euclidean": "SQUARED_DIFF", "codes": "CODE_PRODUCT"}
SETUP = runpy.run_path(str(KERNELS.parents[1] / "setup.py"))
# For each SIMD target, its cores, with their multiply-add throughput per cycle.
CORES_BY_TARGET = {
    "avx2": {"haswell": 2, "skylake": 2, "znver2": 2, "znver3": 2},
    "avx2_vnni": {"alderlake": 2},
    "avx512_vnni": {"cascadelake": 2},
    "baseline": {"cortex-a72": 1},
    "neon_dotprod": {"neoverse-n1": 2, "neoverse-v1": 4, "neoverse-v2": 4},
}
# A loop has one of these instructions per vector of pairs and per feature.
MULTIPLY_ADDS = re.compile(r"\b(vfmadd\w+|fmla|vpdpbusd|sdot|vpmaddubsw|sm(?:ull|lal)2)\s")
LOOP = """
cdef public void loop_{term}(const LoopArguments* arguments, Py_ssize_t group) noexcept nogil:
    cdef TermInfo term = get_term_info({term})
    cdef Py_ssize_t feature_count = arguments.params.packed_feature_count
    run_microkernel(MicrokernelShape(term, ALL_PAIRS, X_AND_Y, {shape}), arguments,
                    view_packed_rows(arguments.x, TILE_ROWS, feature_count),
                    view_packed_rows(arguments.y, arguments.y_row_count, feature_count),
                    view_loop_totals(arguments, TILE_ROWS), view_loop_target(arguments), 0, group,
                    arguments.x_row_count)
"""


def translate_loops(directory: Path, shape: str | None) -> Path:
    """Write and translate a module with one microkernel per term, and return its C file."""
    text = (KERNELS / "kernels.pyx").read_text().partition("\ncdef ")[0]
    shape = shape.replace("x", ", ") if shape else "TILE_ROWS, get_vector_count(term)"
    text += "".join(LOOP.format(term=term, shape=shape) for term in TERMS.values())
    (directory / "tiles.pyx").write_text(text)
    cythonize(
        str(directory / "tiles.pyx"),
        include_path=[str(KERNELS), str(KERNELS.parents[1])],
        compiler_directives=SETUP["DIRECTIVES"],
        shared_utility_qualified_name=SETUP["SHARED_MODULE"],
        quiet=True,
    )
    return directory / "tiles.c"


def compile_to_assembly(compiler: str, source: Path, flags: list[str]) -> str:
    command = [compiler, "-S", "-o-", "-fwrapv", *flags]
    command += ["-DPROXIM_IS_F64=0", f"-DCYTHON_INLINE={SETUP['ALWAYS_INLINE']}"]
    command += [f"-I{KERNELS}", f"-I{sysconfig.get_path('include')}", str(source)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def find_inner_loop(assembly: str, term: str) -> str:
    """Return the loop of `term` in `assembly` with the highest density of multiply-adds."""
    function = re.search(rf"^loop_{term}:.*?\.cfi_endproc", assembly, re.M | re.S)[0]
    loops = re.finditer(r"^(?=((\.L\w+):(?:.*\n)+?\t[jb]\S*\t\2\n))", function, re.M)
    return max(
        (loop[1] for loop in loops), key=lambda loop: len(MULTIPLY_ADDS.findall(loop)) / len(loop)
    )


def estimate_cycles(mca: str, loop: str, architecture: str, core: str) -> float:
    command = [mca, f"-mtriple={architecture}", f"-mcpu={core}", "-iterations=200"]
    report = subprocess.run(command, input=loop, check=True, capture_output=True, text=True).stdout
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mca", default="llvm-mca", help="version 19 or later")
    parser.add_argument("--cc", default="gcc")
    parser.add_argument("--arm-cc", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--shape", help="rows x registers, overriding the kernels' shape")
    parser.add_argument(
        "--levels", nargs="+", choices=CORES_BY_TARGET, default=list(CORES_BY_TARGET)
    )
    parser.add_argument("--show", action="store_true", help="print the loops")
    options = parser.parse_args()
    print(f"| level | core | {' | '.join(TERMS)} |\n|---|---|{'--:|' * len(TERMS)}")
    with tempfile.TemporaryDirectory() as directory:
        source = translate_loops(Path(directory), options.shape)
        for simd_target in options.levels:
            architecture = "x86_64" if simd_target.startswith("avx") else "aarch64"
            flags = SETUP["FLAGS"] + SETUP["get_simd_targets"](architecture)[simd_target]
            flags += SETUP["ARM_TILE_FLAGS"] if architecture == "aarch64" else []
            assembly = compile_to_assembly(
                options.cc if architecture == "x86_64" else options.arm_cc, source, flags
            )
            loops = [find_inner_loop(assembly, term) for term in TERMS.values()]
            if options.show:
                print(*loops)
            for core, per_cycle in CORES_BY_TARGET[simd_target].items():
                # An int8 multiply-add covers four features per lane, so its fraction can exceed 1.
                fractions = [
                    len(MULTIPLY_ADDS.findall(loop)) * (4 if term == "CODE_PRODUCT" else 1)
                    / per_cycle / estimate_cycles(options.mca, loop, architecture, core)
                    for term, loop in zip(TERMS.values(), loops, strict=True)
                ]  # fmt: skip
                cells = " | ".join(f"{fraction:.2f}" for fraction in fractions)
                print(f"| {simd_target} | {core} | {cells} |")


if __name__ == "__main__":
    main()
