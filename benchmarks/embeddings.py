"""Embeds sentences from the docstrings of installed packages, as real data for run.py.

pip install onnxruntime "tokenizers>=1" huggingface_hub
python benchmarks/embeddings.py sentences.npy
PROXIM_EMBEDDINGS=sentences.npy python benchmarks/run.py --groups pruned products single
"""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCE_COUNT = 52_000


def collect_sentences() -> list[str]:
    unique_sentences = set()
    for path in Path(sysconfig.get_path("purelib")).rglob("*.py"):
        for docstring in re.findall(r'"""(.*?)"""', path.read_text("utf-8", "ignore"), re.DOTALL):
            text = " ".join(docstring.split())
            unique_sentences.update(re.findall(r"[A-Z][a-z][a-zA-Z ,'-]{20,110}\.", text))
    return np.random.default_rng(0).permutation(sorted(unique_sentences))[:SENTENCE_COUNT].tolist()


def embed_texts(texts: list[str]) -> np.ndarray:
    """Return a float32 row for each of `texts`. Texts sorted by length need little padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for start in range(0, len(texts), 64):
        batch = [np.trim_zeros(tokenizer.encode(text).ids) for text in texts[start : start + 64]]
        ids = np.array([np.pad(row, (0, max(map(len, batch)) - len(row))) for row in batch])
        mask = (ids > 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = model.run(None, inputs)[0]
        vectors.append((tokens * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True))
    return np.vstack(vectors).astype(np.float32)


def main() -> None:
    vectors = embed_texts(sorted(collect_sentences(), key=len))
    np.save(sys.argv[1], np.random.default_rng(0).permutation(vectors))


if __name__ == "__main__":
    main()
