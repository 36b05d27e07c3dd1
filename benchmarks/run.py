"""Times proxim against its peers and prints the ratios as a Markdown table.

python benchmarks/run.py [--threads N] [--groups real pruned ...] [--match TEXT] [--save FILE]
"""

import argparse
import contextlib
import json
import os
import re
import time
from pathlib import Path

import centers
import clustering
import discovery_speed
import embedding_search
import estimators
import faiss
import interfaces
import low_dimensional
import matrices
import matrix_shapes
import medoids
import metric_search
import numkong
import prepared_rows
import reductions
import selection
import serving
import sparse_rows
import spatial_shapes
import sums
from harness import format_duration, time_job
from threadpoolctl import threadpool_info, threadpool_limits

import proxim as px

GROUPS = {
    "real": matrices.make_real_valued_jobs,
    "small": matrices.make_small_input_jobs,
    "matrix_shapes": matrix_shapes.make_matrix_shape_jobs,
    "discrete": matrices.make_discrete_jobs,
    "reductions": reductions.make_brute_force_jobs,
    "analysis": reductions.make_analysis_jobs,
    "sums": sums.make_sum_jobs,
    "clusters": clustering.make_clustering_jobs,
    "centers": centers.make_center_jobs,
    "discovery": discovery_speed.make_discovery_jobs,
    "medoids": medoids.make_kmedoids_jobs,
    "selection": selection.make_selection_jobs,
    "pruned": reductions.make_quantized_search_jobs,
    "products": embedding_search.make_batch_jobs,
    "search_shapes": embedding_search.make_unequal_shape_jobs,
    "integers": embedding_search.make_int8_jobs,
    "single": embedding_search.make_single_query_jobs,
    "avx2": embedding_search.make_avx2_jobs,
    "spatial": reductions.make_spatial_jobs,
    "spatial_shapes": spatial_shapes.make_unequal_shape_jobs,
    "places": low_dimensional.make_low_dimensional_jobs,
    "metric": metric_search.make_metric_search_jobs,
    "defeated": reductions.make_unprunable_jobs,
    "sparse": sparse_rows.make_sparse_jobs,
    "sparse_shapes": sparse_rows.make_disjoint_jobs,
    "fingerprints": sparse_rows.make_fingerprint_jobs,
    "estimators": estimators.make_estimator_jobs,
    "serving": serving.make_serving_jobs,
    "interfaces": interfaces.make_interface_jobs,
    "compiled": prepared_rows.make_prepared_rows_jobs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--match", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--seconds", type=float, default=0.5, help="time budget per call")
    parser.add_argument("--save", type=Path, help="a JSON file for report.py")
    options = parser.parse_args()

    threadpool_limits(options.threads)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)  # for the calls without workers=
    faiss.omp_set_num_threads(options.threads)
    if px.get_config()["simd"].startswith("avx2"):  # the other peers read the environment
        for avx512 in ("skylake", "icelake", "genoa", "turin", "sapphire"):
            with contextlib.suppress(ValueError):  # raised if the CPU lacks the instruction set
                numkong.disable_capability(avx512)
    kernels = {Path(pool["filepath"]).parent.name: pool["architecture"]
               for pool in threadpool_info() if "architecture" in pool}  # fmt: skip
    print(
        f"proxim: {px.get_config()['simd']}; threads: {options.threads}; BLAS kernels: {kernels}\n"
    )
    print("| job | proxim | fastest peer | ratio | target |\n|---|---|---|---|---|")
    timings = []
    for group in options.groups:
        for job in GROUPS[group](options.threads):
            if not re.search(options.match, job.name):
                continue
            time.sleep(0.2 * (options.threads > 1))  # BLAS threads busy-wait after a call
            timing = time_job(job, options.seconds)
            timings.append(timing._asdict())
            missed = " (missed)" if timing.is_missed else ""
            print(
                f"| {timing.name} | {format_duration(timing.seconds)} "
                f"| {timing.peer} {format_duration(timing.peer_seconds)} "
                f"| {timing.ratio:.2f} | {timing.target or ''}{missed} |",
                flush=True,
            )
    if options.save:
        options.save.write_text(json.dumps(timings))


if __name__ == "__main__":
    main()
