"""Prints the microseconds of CPU time for one call. Arguments: LIBRARY CASE CALLS. It runs in the peer's Python too."""

import asyncio
import sys
import time
from importlib import import_module

library, case, calls = sys.argv[1], sys.argv[2], int(sys.argv[3])
chaos = None if library == "none" else import_module(library)


def search(query, limit=10):
    return "three results"


async def awaited_search(query, limit=10):
    return "three results"


if chaos:
    search, awaited_search = chaos.tool(search), chaos.tool(awaited_search)


def loop():
    for number in range(calls):
        search("refund policy", limit=number)


async def awaited_loop():
    for number in range(calls):
        await awaited_search("refund policy", limit=number)


def positional_loop():
    for number in range(calls):
        search("refund policy", number)


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def in_session(faults):
    taken = []
    probes = [chaos.probes.no_unhandled_error()]
    if case == "stored" and library == "achaos":

        def stored():  # leaving the block scans, redacts and stores every event
            with chaos.session(faults):
                loop()

        return seconds(stored)
    chaos.Experiment("benchmark", lambda: taken.append(seconds(loop)), faults, probes, baseline=False).run()
    return taken[0]


def trial():
    if case == "outside, awaited":
        return seconds(lambda: asyncio.run(awaited_loop()))
    if case == "outside, positional":
        return seconds(positional_loop)
    if case == "outside" or not chaos:
        return seconds(loop)
    faults = {
        "other": chaos.faults.Error("delete_*"),
        "matching": chaos.faults.Error("search", after_calls=10**9),
        "firing": chaos.faults.Truncate("search"),
    }
    return in_session([faults.get(case, faults["other"])])


print(min(trial() for _ in range(3)) / calls * 1e6)
