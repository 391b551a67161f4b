"""The subprocesses that `commands:` names. The library starts `stub` in the place of each.

stub       runs in the agent's place for the command: it moves bytes, and decides nothing
service    takes each stub's connection, for any addon
process    one stub's process as calls: those of a real tool as it runs, or those that the addon answers
rpc        the calls of a process that is a JSON-RPC server
exchange   one call, as the addon sees it
reporter   the addon of `attach`, which tells a remote recorder of each call
script     how much input the recorded process read, so that a replay reads no more
placeholders  lets a shell find a tool that has been deleted
"""

import sys
from pathlib import Path

STUB = (sys.executable, "-IS", "-Wignore", str(Path(__file__).with_name("stub.py")))
