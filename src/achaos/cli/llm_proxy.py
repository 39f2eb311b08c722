"""`achaos llm-proxy`"""

from pathlib import Path
from typing import Annotated

import typer

from achaos.cli.option_groups import with_option_groups
from achaos.cli.proxy_options import ProxyOptions


@with_option_groups
def llm_proxy(
    options: ProxyOptions,
    upstream: Annotated[
        str, typer.Option(metavar="URL", envvar="ACHAOS_UPSTREAM", help="The provider's base URL.")
    ],
    listen: Annotated[
        str, typer.Option(metavar="H:P", envvar="ACHAOS_LISTEN", help="Port 0 picks a free one.")
    ] = "127.0.0.1:8766",
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", envvar="ACHAOS_CA_FILE", help="Trust this CA upstream too.")
    ] = None,
) -> None:
    """Put faults between an agent, in any language, and its model provider.

    \b
    Example:
      achaos llm-proxy --faults model-overloaded --upstream https://api.anthropic.com
      ANTHROPIC_BASE_URL=http://127.0.0.1:8766 my-agent
    """
    from achaos.seams.calls.llm_proxy import llm_app
    from achaos.seams.http.exchange import with_side_routes
    from achaos.seams.http.listen import Listen
    from achaos.seams.http.server import serve
    from achaos.seams.http.upstream import Upstream
    from achaos.web.monitoring import monitoring_routes

    address = Listen.parse(listen, allow_remote=options.allow_remote)
    provider = Upstream(upstream, headers=options.headers, ca_file=ca_file)
    with options.open_run(provider.url.host or "model", [upstream]) as listener:
        app = with_side_routes(llm_app(listener.run, provider), monitoring_routes(listener))
        serve(app, address, name="llm-proxy", resources=provider)
