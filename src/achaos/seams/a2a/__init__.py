"""Calls between agents, for the transport and for `achaos a2a-proxy`.

`traffic` sorts the requests. A card goes through `discovery`; anything else is an `AgentCall`, one more dialect
of `seams.calls`. `purchases` records the AP2 mandates that ride along.
"""
