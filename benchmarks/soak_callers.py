"""The soak's callers. Each kind is a coroutine that uses one connection, and counts what came of its requests."""

import asyncio
import re
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field

import orjson

DISCONNECTS = 0.03
PAUSE_AFTER_429 = 0.2  # less than Retry-After asks, to keep the pressure on


@dataclass
class Run:
    port: int
    cases: dict
    """Lists of cases by the name of their group."""
    shares: dict
    """Of an ordinary caller's requests, by group."""
    deadline: float
    load_pause: float
    outcomes: Counter = field(default_factory=Counter)

    def going(self):
        return time.monotonic() < self.deadline


def judge(case, status, head, body):
    if status == 429:
        return "429"
    if status != case.status:
        return f"WRONG STATUS {status} for {case.path}, not {case.status}: {body[:100].decode(errors='replace')}"
    if status == 503 and b"retry-after:" not in head:
        return "WRONG: a 503 without Retry-After"
    if status == 200 and case.expected and (checksum := zlib.crc32(body)) != case.verified:
        if not case.expected.items() <= orjson.loads(body).items():
            return f"WRONG ANSWER for {case.path}"
        case.verified = checksum
    return str(status)


def request(case):
    return b"POST %s HTTP/1.1\r\nHost: soak\r\nContent-Length: %d\r\n\r\n%s" % (
        case.path.encode(),
        len(case.body),
        case.body,
    )


async def answer(run, reader, case):
    """Reads and judges one. False if the server will close the connection."""
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    outcome = judge(case, int(head.split()[1]), head, body)
    run.outcomes[outcome] += 1
    if outcome == "429":
        await asyncio.sleep(PAUSE_AFTER_429)
    return b"connection: close" not in head


async def ordinary(run, rng, reader, writer):
    """One request after another, until it hangs up in the middle of one."""
    while run.going():
        (group,) = rng.choices(list(run.shares), run.shares.values())
        case = rng.choice(run.cases[group]).varied(rng)
        data, hangs_up = request(case), rng.random() < DISCONNECTS
        writer.write(data[: len(data) - len(case.body) // 2] if hangs_up and rng.random() < 0.5 else data)
        if hangs_up:
            await asyncio.sleep(rng.random() / 10)
            run.outcomes["hung up"] += 1
            return
        if not await answer(run, reader, case):
            return


async def slow(run, rng, reader, writer):
    """Sends a request in ten pieces over a few seconds."""
    case = rng.choice(run.cases[rng.choice(["small", "medium"])])
    data = request(case)
    step = len(data) // 10 + 1
    for start in range(0, len(data), step):
        writer.write(data[start : start + step])
        await asyncio.sleep(rng.random() / 2)
    await answer(run, reader, case)


async def stalled(run, rng, reader, writer):
    """Stops early in a large upload, or never reads a large answer."""
    writer.transport.pause_reading()
    writer.write(request(rng.choice(run.cases["large"]))[: rng.choice([20, 2000, None])])
    await asyncio.sleep(min(rng.uniform(5, 40), run.deadline - time.monotonic()))
    run.outcomes["stalled"] += 1


async def pipelining(run, rng, reader, writer):
    cases = rng.choices(run.cases["small"], k=rng.choice([2, 20, 200]))
    writer.write(b"".join(map(request, cases)))
    for case in cases:
        if not (await answer(run, reader, case) and run.going()):
            return


async def half_closing(run, rng, reader, writer):
    case = rng.choice(run.cases[rng.choice(["small", "medium"])])
    writer.write(request(case))
    writer.write_eof()
    await answer(run, reader, case)


async def evicting(run, rng, reader, writer):
    """Asks in turn for more tokenizers than may stay loaded."""
    for case in run.cases["evicted"]:
        writer.write(request(case))
        if not (await answer(run, reader, case) and run.going()):
            return
        await asyncio.sleep(run.load_pause)


async def call_until_the_end(kind, run, rng):
    while run.going():
        reader, writer = await asyncio.open_connection("127.0.0.1", run.port)
        try:
            await kind(run, rng, reader, writer)
        except (asyncio.IncompleteReadError, OSError) as error:
            run.outcomes[f"WRONG: no answer for a caller that is {kind.__name__} ({type(error).__name__})"] += 1
        finally:
            writer.transport.abort()


def kinds(ordinary_callers):
    return [evicting, *[pipelining, half_closing] * 4, *[slow, stalled] * 10, *[ordinary] * ordinary_callers]
