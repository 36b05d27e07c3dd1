"""Embeds docstring summaries, labeled by their package, as sets for discovery.py.

pip install evoc  # and the packages that embeddings.py needs
python benchmarks/discovery_embeddings.py embeddings
python benchmarks/discovery.py --directory embeddings --peers EVoC
"""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
from embeddings import embed_texts

TEXTS_PER_PACKAGE = 220
PACKAGES = {
    "tuning": "scipy/signal scipy/stats scipy/optimize scipy/linalg matplotlib rdkit "
    "statsmodels/tsa tornado skbio/sequence pandas/core/indexes numba/cuda fontTools mypy "
    "sklearn/metrics",
    "held-out": "scipy/interpolate scipy/sparse scipy/special numpy/polynomial PIL distributed "
    "tables hypothesis jinja2 _pytest mpmath statsmodels/regression pygments/lexers fsspec",
}


def collect_summaries(package: str) -> list[str]:
    """Return the distinct first paragraphs of moderate length, or none if `package` is absent."""
    summaries = set()
    for path in Path(sysconfig.get_path("purelib"), package).rglob("*.py"):
        source = "" if "tests" in path.parts else path.read_text("utf-8", "ignore")
        for docstring in re.findall(r'"""(.*?)"""', source, re.DOTALL):
            summary = " ".join(docstring.strip().split("\n\n")[0].split())
            if re.fullmatch(r"[A-Z][a-z].{38,158}", summary):
                summaries.add(summary)
    return sorted(summaries)


def main() -> None:
    for split, packages in PACKAGES.items():
        rng, labeled_texts = np.random.default_rng(0), []
        for label, package in enumerate(packages.split(), 1):
            texts = rng.permutation(collect_summaries(package))[:TEXTS_PER_PACKAGE].tolist()
            labeled_texts += [(text, label) for text in texts]
        texts, labels = zip(*sorted(labeled_texts, key=lambda pair: len(pair[0])), strict=True)
        X, order = embed_texts(list(texts)), rng.permutation(len(texts))
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        (directory := Path(sys.argv[1], split)).mkdir(parents=True, exist_ok=True)
        np.savez(directory / split, X=X[order], labels=np.array(labels)[order], measure="cosine")


if __name__ == "__main__":
    main()
