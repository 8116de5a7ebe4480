"""The work of /chunk against semantic-text-splitter, in one process, on the same text and tokenizer.json.

python -m benchmarks.chunking [--tokenizer gpt2] [--max-tokens 512] [--overlap 0] [--bytes 1000000] [--repeats 5]
    [--format markdown]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from importlib.metadata import distributions, version

from semantic_text_splitter import MarkdownSplitter, TextSplitter

from tests.support.library import Library
from tests.support.models import HUB_MODELS, published
from tests.support.server import ROOT
from tests.support.texts import english
from tokserve.schemas.splitting import ChunkRequest
from tokserve.service import splitting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    library = Library(ROOT / "configs")
    parser.add_argument("--tokenizer", default="gpt2", choices=[name for name in HUB_MODELS if name != "minilm"])
    parser.add_argument("--max-tokens", type=int, default=512)
    parser.add_argument("--overlap", type=int, default=0)
    parser.add_argument("--bytes", type=int, default=1_000_000, help="of Python's manual, or of READMEs for Markdown")
    parser.add_argument("--format", default="text", choices=["text", "markdown"])
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    prose = (readmes() if args.format == "markdown" else english()).encode()
    text = (prose * (args.bytes // len(prose) + 1))[: args.bytes].decode(errors="ignore")
    reference = published(args.tokenizer)
    library.tokenizer(args.tokenizer)
    # The splitter counts no special tokens and trims white space unless told not to, so both do the same job.
    kind = MarkdownSplitter if args.format == "markdown" else TextSplitter
    splitter = kind.from_huggingface_tokenizer_str(reference.to_str(), args.max_tokens, args.overlap, False)
    fields = {
        "tokenizer": args.tokenizer,
        "max_tokens": args.max_tokens,
        "overlap": args.overlap,
        "format": args.format,
    }

    def ours() -> list[str]:
        request = ChunkRequest(text=text, add_special_tokens=False, **fields)
        return [chunk["text"] for chunk in splitting.chunk(request, library.context())["chunks"]]

    contenders = {
        "tokserve": ours,
        f"semantic-text-splitter {version('semantic-text-splitter')}": lambda: splitter.chunks(text),
    }
    print(f"{args.bytes:,} bytes, {fields}; the first run, and the median of {args.repeats} more\n")
    print("| Splitter | First, ms | Median, ms | Median CPU, ms | Chunks | Mean fill | Too long | Join to the input |")
    print("|---|---|---|---|---|---|---|---|")
    medians = []
    for name, split in contenders.items():
        chunks, first, _ = timed(split)
        _, walls, cpus = zip(*(timed(split) for _ in range(args.repeats)), strict=True)
        counts = [len(row) for row in reference.encode_batch(chunks, add_special_tokens=False)]
        medians.append(statistics.median(walls))
        print(
            f"| {name} | {first:.0f} | {medians[-1]:.0f} | {statistics.median(cpus):.0f} | {len(chunks)} "
            f"| {statistics.mean(counts) / args.max_tokens:.0%} | {sum(count > args.max_tokens for count in counts)} "
            f"| {'-' if args.overlap else 'yes' if ''.join(chunks) == text else 'no'} |"
        )
    print(f"\ntokserve is {medians[1] / medians[0]:.1f} times as fast.")


def readmes() -> str:
    """Those of the installed packages that are in Markdown."""
    packages = sorted((each.metadata for each in distributions()), key=lambda package: package["Name"])
    return "\n\n".join(
        each.get_payload() for each in packages if "markdown" in each.get("Description-Content-Type", "")
    )


def timed(split: Callable[[], list[str]]) -> tuple[list[str], float, float]:
    """The chunks, and the milliseconds that they took on the clock and of CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    chunks = split()
    return chunks, 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


if __name__ == "__main__":
    main()
