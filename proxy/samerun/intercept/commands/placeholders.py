"""A shell looks for a program before it starts it. So a replay puts a file on PATH for each tool that has gone."""

import os
import re
from pathlib import Path

from samerun.agent import environment
from samerun_cassettes.model import Cassette

_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,100}", re.ASCII)
_IF_NO_RULE_MATCHES = '#!/bin/sh\necho "${0##*/}: not found" >&2\nexit 127\n'


def variables(cassette: Cassette) -> dict[str, str]:
    """Empty if every recorded tool can be found."""
    if not cassette.run.process.commands:
        return {}
    import shutil  # these are late, since the agent waits for every import
    import tempfile

    from samerun_cassettes.protocols import stdio

    lines = [stdio.parsed(call.request.body).get("arguments") for call in cassette.calls if call.protocol == "command"]
    names = {str(line[0]) for line in lines if isinstance(line, list) and line}
    missing = [name for name in names if _PLAIN_NAME.fullmatch(name) and not shutil.which(name)]
    if not missing:
        return {}
    folder = Path(tempfile.mkdtemp(dir=environment.scratch_folder()))
    for name in missing:
        (folder / name).write_text(_IF_NO_RULE_MATCHES)
        (folder / name).chmod(0o755)
    return {"PATH": f"{os.environ.get('PATH', os.defpath)}:{folder}"}
