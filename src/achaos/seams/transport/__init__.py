"""Faults in front of a model provider's SDK, in process, for httpx and httpx2.

chaos    `ChaosTransport`: finds the run, and otherwise calls straight through
driver   carries out a call's steps, sync or async
routes   the way to the network that a client would have taken by itself
clients  ready-made clients, and `patch` for existing ones
"""
