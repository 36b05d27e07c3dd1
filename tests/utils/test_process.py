"""Tests process-level behavior: fork, threads, Ctrl-C, memory limits, leaks and imports."""

import gc
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_same
from workloads import PARALLEL, make_sources

import proxim as px

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")
PRELUDE = f"""
import gc, os, sys
sys.path.append({str(Path(__file__).parents[1])!r})
import numpy as np
import proxim as px
rng = np.random.default_rng(0)

def get_memory_bytes(field):
    return int(open("/proc/self/statm").read().split()[field]) * os.sysconf("SC_PAGE_SIZE")
"""


def run_script(script):
    process = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_import_loads_only_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import proxim
proxim.nearest([[1], [2]], numpy.ones((2, 1)))
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name for name in loaded if "cython" not in name} <= {"proxim", "numpy"}


def test_global_random_state_is_unchanged(rng):
    X = rng.random((5000, 2))
    before = np.random.get_state()  # noqa: NPY002
    px.nearest(X)
    px.center(X, how="median_center")
    px.set_to_set(X, X + 1, how="hausdorff")
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@linux_only
def test_fork_after_and_during_threaded_calls():
    output = run_script("""
        import signal, threading
        X = rng.random((5000, 30))
        index = px.Index(X)
        expected = index.nearest(X[:900], workers=2).indices

        def get_child_status():
            if not (child := os.fork()):
                signal.alarm(60)
                os._exit(int((index.nearest(X[:900], workers=2).indices != expected).any()))
            return os.waitpid(child, 0)[1]

        print(get_child_status())
        busy = threading.Thread(target=px.nearest, args=(X, X, "canberra"), kwargs={"workers": 2})
        busy.start()
        print(get_child_status())
    """)
    assert output.split() == ["0", "0"]


@linux_only
def test_forked_child_reproduces_every_workload_during_parent_call():
    output = run_script("""
        import signal, threading
        from workloads import generate_workloads
        expected = {name: job() for name, job in generate_workloads(60, workers=2)}
        X = rng.random((5000, 30))
        threading.Thread(target=px.nearest, args=(X, X, "canberra"), kwargs={"workers": 2}).start()
        if not (child := os.fork()):
            signal.alarm(200)
            workloads = generate_workloads(60, 2)
            print(*[name for name, job in workloads if job() != expected[name]], flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """)
    assert output.split() == ["0"]


@pytest.mark.parametrize("name", sorted(make_sources(2).keys() - {"condensed", "objects"}))
def test_threads_share_an_index_of_every_source(name, plans):
    X, measure, algorithms = make_sources(150)[name]
    plans.force_algorithms(algorithms | PARALLEL)
    index = px.Index(X, measure)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: index.nearest(X, 3, workers=2), range(12)))
    for result in results:
        assert_same(result, px.nearest(X, X, measure, k=3, workers=1))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("name", "feature_count"),
    [("euclidean", 2), ("cosine", 32), ("mahalanobis", 5), ("gower", 3), ("hamming", 9)],
)
def test_threads_share_a_measure_and_an_index(name, feature_count, rng):
    Y = np.round(rng.normal(size=(4200, feature_count)) * 5).astype("f4")
    index = px.Index(Y, name)
    measure = index.measure
    batches = [Y[start : start + 20].astype(["f4", "f8", "i8"][start % 3]) for start in range(12)]

    def run_queries(X):
        return (
            *index.nearest(X, 3),
            px.pairwise(X, X, measure),
            np.array([measure(x, X[0]) for x in X]),
        )

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(run_queries, batches * 3))
    index = px.Index(Y, name)
    for result, expected in zip(results, list(map(run_queries, batches)) * 3, strict=True):
        assert_same(result, expected)


LONG_CALLS = {
    "pairwise": "px.pairwise(W, W, slow, workers=workers)",
    "condensed": "px.pairwise(W, None, slow, condensed=True, workers=workers)",
    "paired": "px.paired(L, L[::-1], slow, workers=workers)",
    "overflow_fallback": "px.pairwise(W * 1e200, W, workers=workers)",
    "callable": "px.pairwise(W, W, lambda x, y: 0.0, workers=workers)",
    "nearest": "px.nearest(X, None, 'manhattan', workers=workers)",
    "scalar_quantizer": "px.nearest(X, workers=workers)",
    "kd_tree_small_k": "px.nearest(X[:, :5], None, slow, k=5, workers=workers)",
    "kd_tree": "px.nearest(X[:, :5], None, slow, k=200, workers=workers)",
    "within": "px.within(X, threshold=0.1, workers=workers)",
    "Index": "index.nearest(X, workers=workers)",
    "imputed": "px.nearest(G, None, imputing, workers=workers)",
    "point_to_set": "px.point_to_set(X, X, how='average', workers=workers)",
    "hausdorff": "px.set_to_set(X, X, slow, how='hausdorff', workers=workers)",
    "between_sets": "px.between_sets(X, np.arange(len(X)) % 9, how='chamfer', workers=workers)",
    "dbscan": "px.cluster.dbscan(X, threshold=0.1, workers=workers)",
    "kd_tree_dbscan": "px.cluster.dbscan(X[:, :5], slow, threshold=0.1, workers=workers)",
    "hdbscan": "px.cluster.hdbscan(X, 'manhattan', workers=workers)",
    "boruvka": "px.cluster.hdbscan(X[:, :4], slow, workers=workers)",
    "ward": "px.cluster.linkage(X, how='ward', workers=workers)",
    "medoid": "px.center(X, how='medoid', workers=workers)",
    "discover": "px.cluster.discover(X, slow, workers=workers)",
    "kd_tree_build": "px.Index(P, workers=workers)",
    "strings": "px.pairwise(S[:2], S, 'gower', workers=workers)",
    "median_center": "px.center(X, how='median_center', workers=workers)",
    "packet_query": "px.nearest(P[:400_000], k=30, workers=workers)",
    "great_circle": "px.within(P, None, px.GreatCircle(), threshold=1e-9, workers=workers)",
    "inner_product": "px.nearest(X, None, 'inner_product', workers=workers)",
    "int8": "px.nearest(U, workers=workers)",
    "inverted_index": "px.nearest(C, None, 'cosine', workers=workers)",
    "sparse_pairs": "px.nearest(C, None, 'chebyshev', workers=workers)",
    "bit_sliced_index": "px.nearest(B, None, 'jaccard', workers=workers)",
    "precomputed": "px.cluster.hdbscan(D, 'precomputed', workers=workers)",
    "objects": "px.nearest(S[:9000, 0].tolist(), None, by_name, workers=workers)",
    "kmeans": "px.cluster.kmeans(X, n_clusters=3000, init=X[:3000], workers=workers)",
    "kmedians": "px.cluster.kmeans(X, 'gower', n_clusters=3, init=X[:3], tol=0, workers=workers)",
    "kmedoids": "px.cluster.kmedoids(X, n_clusters=50, workers=workers)",
    "silhouette": "px.cluster.silhouette(X, np.arange(len(X)) % 9, workers=workers)",
}


@linux_only
def test_ctrl_c_stops_every_long_call():
    """Delays are measured in CPU time per thread, so they do not depend on system load."""
    output = run_script(f"""
        import signal, threading, time
        X, W, slow = rng.random((150_000, 24)), rng.random((3000, 2000)), px.Minkowski(1.5)
        L = np.broadcast_to(W[0], (3_000_000, 2000))
        G = np.where(W[:, :400] < 0.5, np.nan, W[:, :400])
        imputing = px.Euclidean(missing="conditional", mean=W[0, :400], covariance=np.eye(400) + 1)
        index, P = px.Index(X), rng.random((4_000_000, 2))
        S = np.array([f"name {{n}}" for n in range(1_500_000)], object)[:, None]
        from scipy.sparse import csr_array
        U, D = (X * 255).astype("u1"), np.broadcast_to(0.0, (60_000, 60_000))
        C = csr_array((P[:, 0], rng.integers(0, 3000, len(P)), range(0, len(P) + 1, 40)))
        B = px.Bits(np.bitwise_and.reduce(rng.integers(0, 256, (4, 150_000, 64), "u1")))
        by_name = px.Custom(lambda a, b: a != b, objects=True)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for name, call in {LONG_CALLS!r}.items():
            for workers in (1, 2):
                start = time.process_time()
                try:
                    signal.setitimer(signal.ITIMER_PROF, 0.12)
                    eval(compile(call, name, "eval"))
                except KeyboardInterrupt:
                    delay = (time.process_time() - start - 0.12) / workers
                    print(name, delay, threading.active_count())
    """)
    reports = [line.split() for line in output.splitlines()]
    assert [name for name, *_ in reports[::2]] == list(LONG_CALLS)
    assert [report for report in reports if float(report[1]) > 0.2 or report[2] != "1"] == []


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_on_any_system(workers):
    """Without the interrupt, the call would run for hours."""
    output = run_script(f"""
        import signal, threading
        X = np.broadcast_to(rng.random(2000), (300_000, 2000))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            px.point_to_set(X, X, px.Minkowski(1.5), how="average", workers={workers})
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert output.split() == ["stopped"]


@linux_only
def test_failed_allocations_leave_the_process_usable():
    output = run_script("""
        import resource
        X, wide = rng.random((30_000, 30)), np.broadcast_to(1.0, (100, 50_000_000))
        expected = px.nearest(X[:500], workers=2).indices
        resource.setrlimit(resource.RLIMIT_AS, (get_memory_bytes(0) + 150_000_000,) * 2)
        for call in (
            lambda: px.within(X, None, "manhattan", threshold=99, workers=1),
            lambda: px.within(X, threshold=99, workers=2),
            lambda: px.within(X[:, :2], threshold=99, workers=2),
            lambda: px.pairwise(X[:9000]),
            lambda: px.nearest(X, k=5000),
            lambda: px.pairwise(wide),
            lambda: px.Cosine()(wide[0], wide[1]),
        ):
            try:
                call()
            except MemoryError as error:
                assert "threshold" in str(error) or "within" not in call.__code__.co_names
                print((px.nearest(X[:500], workers=2).indices == expected).all())
    """)
    assert output.split() == ["True"] * 7


def measure_peak_growth(setup, call):
    """Return the smallest tested data limit, in megabytes, under which `call` succeeds.

    Memory-mapped pages are not counted.
    """
    script = f"""
import resource, tempfile
directory = tempfile.TemporaryDirectory()

def to_memmap(rows):
    np.save(path := os.path.join(directory.name, "rows.npy"), rows)
    return np.load(path, mmap_mode="r")

{setup}
before = get_memory_bytes(5)
for megabytes in (8, 16, 32, 64, 128, 256, 512, 1024):
    resource.setrlimit(resource.RLIMIT_DATA, (before + megabytes * 10**6, -1))
    try:
        {call}
        break
    except MemoryError:
        pass
print(megabytes)
"""
    return int(run_script(script))


STREAMING_CASES = {
    **{
        f"one query in {dtype}": (
            f"Y = to_memmap(rng.integers(0, 99, (400_000, 64), 'i1').astype('{dtype}'))",
            "px.nearest(Y[:1], Y, k=3, workers=1), px.within(Y[:9], Y, threshold=1, workers=1)",
        )
        for dtype in ("i1", "f2", "i4", ">f4")
    },
    "weighted bits": (
        "Y = px.Bits(rng.integers(0, 256, (25_000, 256), 'u1')); w = rng.random(2048)",
        "px.nearest(Y[:3400:7], Y, px.Jaccard(weights=w), workers=1)",
    ),
    "an index of bits": (
        "Y = px.Bits(rng.integers(0, 256, (20_000, 256), 'u1'))",
        "px.Index(Y, 'angular', workers=1).nearest(Y[:2], workers=1)",
    ),
}


@linux_only
@pytest.mark.parametrize(("setup", "call"), STREAMING_CASES.values(), ids=STREAMING_CASES)
def test_narrow_dtypes_are_streamed(setup, call):
    assert measure_peak_growth(setup, call) <= 32  # MB; a float64 copy exceeds 200 MB


@linux_only
def test_memory_hardly_grows_with_workers():
    script = """
        import resource
        X, Y = rng.normal(size=(2000, 20)), rng.normal(size=(20_000, 20))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        px.nearest(X, Y, "manhattan", k=500, workers=32)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(run_script(script)) < 80_000  # in kB; the result occupies 16,000 kB


def test_index_memory_is_constant_across_queries(rng):
    measure = px.to_similarity(px.Mahalanobis(np.eye(20) + 1))
    Y, queries = rng.random((500, 20)), rng.random((2, 30, 20))
    index = px.Index(Y, measure)

    def run_queries(iteration_count):
        for _ in range(iteration_count):
            index.nearest(queries[0]), px.pairwise(*queries, measure)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -run_queries(5) + run_queries(200) < 20_000
    finally:
        tracemalloc.stop()


@linux_only
def test_small_calls_do_not_leak():
    output = run_script("""
        X, long = rng.random((3, 4)), rng.random((2, 400))[:, ::2] * 1e200
        bad, m, index = np.full((2, 4), np.nan), px.Euclidean(weights=[1, 2, 0, 3]), px.Index(X)
        x, y, plain = X[0], X[1], px.Euclidean()

        def run_iterations(count):
            for _ in range(count):
                for _ in range(400):
                    m(x, y)
                for _ in range(40):
                    px.pairwise(X, X, m), px.paired(X, X, m), plain(*long)
                px.Minkowski(3)([1], [2]), px.nearest(X), index.within(X, threshold=1)
                px.point_to_set(X, X, how="average")
                try:
                    px.within(bad, threshold=1)
                except ValueError:
                    pass
            gc.collect()
            resident, blocks = get_memory_bytes(1), sys.getallocatedblocks()
            return resident, blocks, sum(map(sys.getrefcount, (X, x, m, bad)))

        before = run_iterations(100)
        print(*np.subtract(run_iterations(2000), before))
    """)
    resident, blocks, references = map(int, output.split())
    assert resident < 1_000_000
    assert blocks < 200
    assert references == 0


def test_workloads_do_not_leak_python_objects():
    """ci/release_checks/sanitizers.sh counts the allocations of the compiled code too."""
    output = run_script("""
        from workloads import generate_workloads
        gc.collect(), gc.freeze()

        def count_allocated_blocks_after_job(job):
            job(), gc.collect()
            return sys.getallocatedblocks()

        for name, job in generate_workloads(30, workers=2):
            count = count_allocated_blocks_after_job(job)
            # A cache stops growing, but a leak grows on every call.
            if all(count < (count := count_allocated_blocks_after_job(job)) for _ in range(300)):
                print(name)
    """)
    assert output.split() == []
