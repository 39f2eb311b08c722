import asyncio
import inspect
import itertools

import pytest

import achaos


def mixed(query, limit=10, *, len, wrapper="w"):
    return query, limit, len, wrapper


async def awaited(query, limit=10, *, len, wrapper="w"):
    return query, limit, len, wrapper


def outcome(function, args, kwargs):
    try:
        result = function(*args, **kwargs)
        return asyncio.run(result) if inspect.iscoroutine(result) else result
    except TypeError as error:
        return str(error)


@pytest.mark.parametrize("function", [mixed, awaited])
def test_every_way_to_call_a_function_ends_as_it_does_undecorated(function):
    decorated = achaos.tool(function)
    names = ["query", "limit", "len", "wrapper", "unknown"]
    for count, chosen in itertools.product(range(4), itertools.product([0, 1], repeat=len(names))):
        args, kwargs = range(count), {name: name.upper() for name in itertools.compress(names, chosen)}
        got, wanted = outcome(decorated, args, kwargs), outcome(function, args, kwargs)
        # Of two mistakes in one call, either may be named.
        assert got == wanted or (kwargs.get("unknown") and type(got) is type(wanted) is str)


def test_a_function_that_can_tell_how_it_was_called_is_called_as_written():
    def spy(*args, **kwargs):
        return args, kwargs

    spy.__wrapped__ = mixed
    assert achaos.tool(spy)("q", limit=1) == (("q",), {"limit": 1})
