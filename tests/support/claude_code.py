"""Headless Claude Code, offline: it has an empty environment, a home of its own and a scripted model."""

import json
import os
import shutil
import subprocess

from tests.support.paths import NODE
from tests.support.waiting import PATIENCE

# This launcher works whether or not npm ran the package's install script.
CLAUDE = [
    shutil.which("node"),
    str(NODE / "node_modules" / "@anthropic-ai" / "claude-code" / "cli-wrapper.cjs"),
]


def claude_code(folder, model_url, servers, task="Use the tool."):
    """Run one task with these MCP servers ({name: command}, or a config file), and return the final answer."""
    home = folder / "claude-home"
    home.mkdir(exist_ok=True)
    if isinstance(config := servers, dict):
        entries = {name: {"command": command[0], "args": command[1:]} for name, command in servers.items()}
        config = home / "mcp.json"
        config.write_text(json.dumps({"mcpServers": entries}))
    servers = json.loads(config.read_text())["mcpServers"]
    environment = {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "ACHAOS_HOME": os.environ["ACHAOS_HOME"],
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": model_url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    options = [
        *("--mcp-config", str(config), "--strict-mcp-config"),
        *("--tools", "", "--allowedTools", *(f"mcp__{name}" for name in servers)),
        *("--permission-mode", "default", "--output-format", "json"),
    ]
    done = subprocess.run(
        [*CLAUDE, "-p", task, *options],
        env=environment,
        cwd=home,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["result"]
