"""JSON Lines to Parquet with Qwen3: `tokserve encode` against `datasets.map` with `AutoTokenizer`.

python -m benchmarks.datasets_map [--megabytes 200] [--cores 2] [--times 10]

Each contender is a new process, and its time includes starting and loading the tokenizer. All write only `input_ids`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

import orjson
import pyarrow.parquet as pq

from benchmarks import corpus
from tests.support import packages

THEIRS = """
import sys
from datasets import load_dataset
from transformers import AutoTokenizer

folder, source, output, cache, processes = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(folder)
dataset = load_dataset("json", data_files=source, split="train", cache_dir=cache)
dataset = dataset.map(
    lambda batch: tokenizer(batch["text"], return_attention_mask=False),
    batched=True, remove_columns=["text"], num_proc=int(processes) or None,
)
dataset.to_parquet(output)
"""
# A child's peak memory starts at its parent's, so a small process stands between this one and the contender.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--times", type=int, default=10, help="how much larger the second input is, for memory")
    parser.add_argument("--only-ours", action="store_true")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    model = packages.vocabulary("qwen3")

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source, ours = folder / "corpus.jsonl", folder / "ours.parquet"
        write_corpus(source, args.megabytes)
        print(f"{source.stat().st_size / 1e6:.0f} MB of JSON Lines, {args.cores} cores\n")
        print("| Program | Seconds | CPU seconds | Largest process, MB |\n|---|---|---|---|")
        encode = ["-m", "tokserve", "encode", "-t", model, "--field", "text", "--workers", args.cores]
        seconds = run("tokserve", *encode, "-f", source, "-o", ours)
        run(
            f"tokserve, {args.times} times the input", *encode, *["-f", source] * args.times, "-o", folder / "x.parquet"
        )
        if args.only_ours:
            return
        others = []
        for processes in (0, args.cores):
            name = f"datasets {version('datasets')}, " + (f"num_proc={processes}" if processes else "its own threads")
            theirs = folder / f"theirs-{processes}.parquet"
            others.append(run(name, "-c", THEIRS, model, source, theirs, folder / f"cache-{processes}", processes))
            assert all(one == other for one, other in zip_longest(rows(ours), rows(theirs))), "The ids differ."
    print(f"\nThe ids are equal. tokserve is {min(others) / seconds:.1f} times as fast as the quicker of the two.")


def write_corpus(path: Path, megabytes: int) -> None:
    """Documents of about 4 KB. No two are equal, though they are cut from the same few MB of real text."""
    with path.open("wb") as file:
        for number, text in enumerate(corpus.texts(3860, 250 * megabytes)):
            file.write(orjson.dumps({"id": number, "text": text}) + b"\n")


def run(name: str, *arguments: object) -> float:
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    cpu, memory = map(float, done.stdout.split())
    print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)
    return seconds


def rows(path: Path):
    for batch in pq.ParquetFile(path).iter_batches(1000, columns=["input_ids"]):
        yield from (row.values.to_numpy().astype("<i8").tobytes() for row in batch["input_ids"])


if __name__ == "__main__":
    main()
