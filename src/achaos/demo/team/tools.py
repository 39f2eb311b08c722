"""What both teams work with."""

import achaos
from achaos.demo.network import Json

QUARTER = "Q3"


@achaos.tool
def read_sales(quarter: str) -> Json:
    return {"quarter": quarter, "region": "north", "units": 1840, "note": "Entered by the regional office."}


@achaos.tool
def publish(article: str) -> str:
    return f"Published: {article}"
