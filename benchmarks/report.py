"""Prints the table of results/avx512.md from saved runs.

python benchmarks/run.py --save one.json
python benchmarks/run.py --threads 2 --save two.json
export OPENBLAS_CORETYPE=Haswell FAISS_OPT_LEVEL=avx2 NPY_DISABLE_CPU_FEATURES=X86_V4,AVX512_ICL
PROXIM_SIMD=avx2 python benchmarks/run.py --save avx2.json
PROXIM_SIMD=avx2_vnni python benchmarks/run.py --groups avx2 --save vnni.json
python benchmarks/report.py one.json two.json avx2.json vnni.json

All but the first run may hold only some of the jobs.
"""

import json
import sys
from pathlib import Path

from harness import Timing, format_duration


def read_timings(path: str) -> dict[str, Timing]:
    return {timing["name"]: Timing(**timing) for timing in json.loads(Path(path).read_text())}


def format_ratio(number: float) -> str:
    return f"{number:.{0 if number >= 20 else 1 if number >= 3 else 2}f}"


def format_table(
    one_thread: dict[str, Timing], two_threads: dict[str, Timing], avx2: dict[str, Timing]
) -> str:
    lines = [
        "| Job | proxim | Fastest peer | Ratio | Target | 2 threads | Scaling | AVX2 |",
        "|---|--:|---|--:|--:|--:|--:|--:|",
    ]
    for name, timing in one_thread.items():
        ratio = format_ratio(timing.ratio)
        cells = [
            name,
            format_duration(timing.seconds),
            f"{timing.peer}, {format_duration(timing.peer_seconds)}",
            f"**{ratio}**" if timing.is_missed else ratio,
            f"{timing.target:g}" if timing.target else "",
            format_ratio(two_threads[name].ratio) if name in two_threads else "",
            f"{timing.seconds / two_threads[name].seconds:.2f}" if name in two_threads else "",
            format_ratio(avx2[name].ratio) if name in avx2 else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    one_thread, two_threads, avx2, vnni = map(read_timings, sys.argv[1:])
    one_thread |= {name: avx2.pop(name) for name in list(avx2) if name.startswith("AVX2:")} | vnni
    print(format_table(one_thread, two_threads, avx2))


if __name__ == "__main__":
    main()
