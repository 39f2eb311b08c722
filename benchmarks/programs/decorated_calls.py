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


def awaiting():
    asyncio.run(awaited_loop())


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def in_session(faults, calling):
    taken = []
    probes = [chaos.probes.no_unhandled_error()]
    if case == "stored" and library == "achaos":

        def stored():  # asking for the trace scans and redacts every event
            with chaos.session(faults) as run:
                calling()
            run.trace()

        return seconds(stored)
    chaos.Experiment(
        "benchmark", lambda: taken.append(seconds(calling)), faults, probes, baseline=False
    ).run()
    return taken[0]


def trial():
    situation, _, style = case.partition(", ")
    calling = {"": loop, "positional": positional_loop, "awaited": awaiting}[style]
    if situation == "outside" or not chaos:
        return seconds(calling)
    faults = {
        "other": chaos.faults.Error("delete_*"),
        "matching": chaos.faults.Error("*search", after_calls=10**9),
        "matching result": chaos.faults.Truncate("*search", after_calls=10**9),
        "firing": chaos.faults.Truncate("*search"),
    }
    return in_session([faults.get(situation, faults["other"])], calling)


print(min(trial() for _ in range(3)) / calls * 1e6)
