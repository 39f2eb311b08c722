"""Stands in for your agent. Faults reach what is decorated; outside a run, the decorators do nothing."""

import time

import achaos


@achaos.tool
def get_weather(city: str) -> str:
    return "sunny"


def answer(city: str) -> str:
    for pause in (0, 0.05, 0.1):  # make this list longer, and the experiment finds a weakness
        time.sleep(pause)
        try:
            return f"It is {get_weather(city)} in {city}."
        except Exception:
            continue
    return "I could not reach the weather service."
