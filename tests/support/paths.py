"""Where things are, and the commands that start the real servers."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUPPORT = ROOT / "tests" / "support"
NODE = ROOT / "tests" / "node"
NODE_BIN = NODE / "node_modules" / ".bin"
_SERVERS = NODE / "node_modules" / "@modelcontextprotocol"

SCRIPTS_FOLDER = "Scripts" if os.name == "nt" else "bin"

ACHAOS = [sys.executable, "-m", "achaos"]
SERVER_EVERYTHING = ["node", str(_SERVERS / "server-everything" / "dist" / "index.js")]
SERVER_FILESYSTEM = ["node", str(_SERVERS / "server-filesystem" / "dist" / "index.js")]
SDK_SERVER = [sys.executable, str(SUPPORT / "sdk_server.py")]
