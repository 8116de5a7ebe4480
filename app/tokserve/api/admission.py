"""Decides from a request's `Cost` where its operation runs, and whether it runs at all.

Quick work runs at once on the event loop. The rest runs in a thread, in one of two lanes, so that medium requests
never wait behind huge ones.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeAlias

from tokserve import machine
from tokserve.api.errors import overloaded
from tokserve.api.lanes import Lane
from tokserve.api.metrics import Metrics
from tokserve.api.turns import Turns, seconds_for_body
from tokserve.cost import Cost
from tokserve.errors import Code, RequestError, TooLarge
from tokserve.registry import Entry, Registry
from tokserve.schemas.base import Schema
from tokserve.service.context import Context
from tokserve.service.formats import Document
from tokserve.settings import MIB, Limits
from tokserve.tokenizer import Tokenizer

Job: TypeAlias = Callable[[], Document]
HangUp: TypeAlias = Callable[[], Awaitable[object]]
"""Completes when the caller has gone."""

INLINE_SECONDS = 0.005
"""Below this, the move to a thread would cost a large part of the work."""
_MEDIUM = Cost(64 * MIB, 0.1)
_QUICKLY_PARSED, _LARGE_BODY = 2**16, MIB


class NotLoaded(Exception):
    """Raised from an estimate, which is made again once the tokenizer is there."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class RequestContext(Context):
    """The context of an operation that must not block the server, nor take memory that others have reserved."""

    __slots__ = ("_admission", "awaited", "extra", "in_intake", "lane", "queued", "reserved", "running")

    def __init__(self, registry: Registry, admission: "Admission", chosen: str | None) -> None:
        super().__init__(registry, admission.limits, chosen)
        self._admission = admission
        self.awaited: dict[Entry, Future[Any]] = {}
        """The loads that it has waited for. Each keeps its tokenizer, which the registry may evict meanwhile."""
        self.running = self.in_intake = False
        self.lane: Lane | None = None
        self.queued = 0.0
        """Seconds that it waited for its lane."""
        self.reserved = 0
        """Bytes that it has from its lane."""
        self.extra = 0
        """Bytes that it has from the large lane, because the estimate was too low."""

    def check_memory(self, size: int) -> None:
        admission = self._admission
        if size > admission.medium.largest_job:
            admission.refuse_if_impossible(size)
            if self.running and (more := size - self.reserved - self.extra) > 0:
                if not admission.large.take(more):
                    raise overloaded()
                self.extra += more

    def _load(self, entry: Entry) -> Tokenizer:
        if self.running:  # the estimate should have asked for it
            return entry.load()
        if entry not in self.awaited:
            raise NotLoaded(entry)
        if not self.awaited[entry].done():
            message = f"The tokenizer {entry.name!r} is still loading. Try again shortly, or give it `preload: true`."
            raise RequestError(Code.TOKENIZER_UNAVAILABLE, message, "tokenizer")
        return entry.result()


class Admission:
    """For one event loop."""

    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self.limits = limits
        self._metrics = metrics
        eighth = limits.max_memory_bytes // 8
        self.body_memory = eighth
        # "middling" is the released label of the metrics.
        self.medium = Lane("middling", limits, eighth, min(_MEDIUM.bytes, eighth // limits.max_running))
        self.large = Lane("large", limits, 6 * eighth, 6 * eighth)
        self._pool = ThreadPoolExecutor(2 * limits.max_running, "work", initializer=machine.lower_thread_priority)
        # Parsed, a large body takes up to ten times the memory. So only one waits for its lane in that form.
        self._intake = Lane("intake", replace(limits, max_running=1, max_queued=max(1, limits.max_queued - 1)), 0, 0)
        self.turns = Turns()

    def lane_for(self, cost: Cost) -> Lane | None:
        """None is the event loop."""
        if cost.bytes <= self.medium.largest_job and cost.seconds <= _MEDIUM.seconds:
            return None if cost.seconds <= INLINE_SECONDS else self.medium
        return self.large

    def refuse_if_impossible(self, memory: int) -> None:
        if memory > self.large.largest_job:
            what, setting = "The memory that this request may need, in bytes,", "three quarters of max_memory_bytes"
            raise TooLarge(what, memory, setting, self.large.largest_job, "Send less at once, or ask for fewer fields.")

    async def wait_to_parse(self, size: int, context: RequestContext, hang_up: HangUp) -> None:
        """Under overload this refuses a large body before any time is spent on it."""
        if size > _LARGE_BODY:
            started = perf_counter()
            await self._intake.enter(0, hang_up)
            context.in_intake, context.queued = True, perf_counter() - started
        if size > _QUICKLY_PARSED:
            await self.turns.wait(seconds_for_body(size))

    async def parse(
        self, steps: Iterator[Schema | None], size: int, context: RequestContext, hang_up: HangUp
    ) -> Schema:
        await self.wait_to_parse(size, context, hang_up)
        while True:
            started = perf_counter()
            try:
                if (request := next(steps)) is not None:
                    return request
            finally:
                self.turns.spend(perf_counter() - started)
            if context.in_intake:  # which has one body at a time, so half-parsed ones cannot pile up
                await self.turns.wait(0)

    async def estimate(self, estimate: Callable[[], Cost], context: RequestContext) -> Cost:
        """Waits for the tokenizers that the estimate asks for."""
        while True:
            try:
                return estimate()
            except NotLoaded as missing:
                entry = missing.entry
            self._leave_intake(context)
            load = context.awaited[entry] = entry.start_loading()
            await asyncio.wait([asyncio.wrap_future(load)], timeout=self.limits.load_timeout + 5)

    async def run(self, job: Job, cost: Cost, context: RequestContext, hang_up: HangUp) -> Document:
        """The job's answer. It counts against the memory of its lane until `release`."""
        if (lane := self.lane_for(cost)) is None:
            self._leave_intake(context)
            await self.turns.wait(cost.seconds)
            started = perf_counter()
            try:
                return self.run_inline(context, job)
            finally:
                self.turns.spend(perf_counter() - started)
        # An estimate is too rough to refuse by. That is left to the checks of real sizes.
        memory, started = min(cost.bytes, lane.largest_job), perf_counter()
        try:
            await lane.enter(memory, hang_up, context.queued)
        finally:
            self._leave_intake(context)
            context.queued += perf_counter() - started
            self._metrics.queued(lane.name, context.queued)
        context.lane, context.reserved, context.running = lane, memory, True
        kept = 0
        try:
            document = await asyncio.get_running_loop().run_in_executor(self._pool, self._run_in_thread, job, context)
            kept = min(sum(map(len, document.parts)), context.reserved)
            return document
        finally:
            lane.give_back(context.reserved - kept, slots=1)
            context.reserved = kept
            self._release_extra(context)

    def run_inline(self, context: RequestContext, job: Callable[..., Document], *arguments: Any) -> Document:
        context.running = True
        try:
            return job(*arguments)
        finally:
            if context.extra:
                self._release_extra(context)

    def release(self, context: RequestContext) -> None:
        self._leave_intake(context)
        if context.lane:
            context.lane.give_back(context.reserved)
            context.lane = None

    def _leave_intake(self, context: RequestContext) -> None:
        if context.in_intake:
            context.in_intake = False
            self._intake.give_back(0, slots=1)

    def _release_extra(self, context: RequestContext) -> None:
        self.large.give_back(context.extra)
        context.extra = 0

    def _run_in_thread(self, job: Job, context: RequestContext) -> Document:
        try:
            return job()
        finally:
            if context.lane is self.large or context.extra:
                machine.return_free_memory()
