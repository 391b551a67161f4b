"""Breaks each guard of the promise in a copy of the source, and checks that a test fails: python -m tests.mutations"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = ("proxy", "addons", "cassettes")
MATCHING, ADDONS, PROXY = "cassettes/samerun_cassettes/matching", "addons/samerun_addons", "proxy/samerun"
CASSETTES = "cassettes/samerun_cassettes"

# The guard: its file, the text, what that becomes, and the tests that should notice.
MUTATIONS = {
    "the hash covers the body": (
        f"{CASSETTES}/canonical/form.py",
        "self.body.kind, self.body.value]",
        "self.body.kind]",
        "cassettes/matching",
    ),
    "a miss is not taken for a hit": (f"{MATCHING}/matcher.py", "if not changes:", "if True:", "cassettes/matching"),
    "a call waits for those before it": (
        f"{MATCHING}/order.py",
        "if self._missing(span):",
        "if False:",
        "addons/test_concurrency.py",
    ),
    "answers keep their order": (
        f"{MATCHING}/order.py",
        "if ahead := self._finishes.before(beat.at):",
        "if False:",
        "cassettes/matching",
    ),
    "the engine refuses to connect": (
        f"{ADDONS}/engine/hooks.py",
        "if self.setup.addon.may_connect:",
        "if True:",
        "addons/test_never_live.py",
    ),
    "only named hosts go live": (
        f"{ADDONS}/replaying/replayer.py",
        "if self._is_live(request):",
        "if self._live:",
        "addons/test_never_live.py",
    ),
    "services are verified": (
        f"{ADDONS}/engine/tls.py",
        "set_verify(SSL.VERIFY_PEER)",
        "set_verify(SSL.VERIFY_NONE)",
        "addons/test_answers.py",
    ),
    "the token is checked": (
        f"{ADDONS}/engine/http.py",
        "return not self.token or",
        "return True or",
        "addons/test_upstream.py",
    ),
    "the seal": (f"{PROXY}/agent/launch.py", "if self.seal is not False:", "if False:", "proxy/test_replay.py"),
    "a divergence exits 99": (f"{PROXY}/reports/result.py", "return FINDING", "return 0", "proxy/test_replay.py"),
    "a recording is scrubbed": (
        f"{CASSETTES}/recording.py",
        "lines.line_of(step, scrubber.call(call))",
        "lines.line_of(step, call)",
        "proxy/test_record.py",
    ),
    "a late key goes from early calls": (
        f"{CASSETTES}/recording.py",
        "if learned_late or",
        "if False and",
        "cassettes/test_recording.py",
    ),
    "lines are checksummed": (
        f"{CASSETTES}/formats/lines.py",
        "if not line.endswith(_SUFFIX % crc):",
        "if False:",
        "cassettes/formats",
    ),
    "cassettes expire": (
        f"{CASSETTES}/store/names.py",
        "return time.time() >= self.expires(config)",
        "return False",
        "cassettes/store",
    ),
    "the baseline has to reproduce": (
        f"{PROXY}/commands/compare.py",
        " or not replayed.ended_as_recorded",
        "",
        "proxy/test_compare.py",
    ),
    "a service's answer is compared": (
        f"{PROXY}/session/supervisor.py",
        "elif asked.divergence:",
        "elif False:",
        "proxy/test_trigger.py",
    ),
    "drift sends no other session's call": (
        f"{PROXY}/commands/drift.py",
        'return "it had no run id, and may be another run\'s"',
        'return ""',
        "proxy/test_trigger.py",
    ),
    "drift sends only what is allowed": (
        f"{PROXY}/commands/drift.py",
        'return "no --allow covers it"',
        'return ""',
        "proxy/test_drift.py",
    ),
}


def failing_test(file, old, new, tests):
    with tempfile.TemporaryDirectory() as copy:
        for source in SOURCES:
            shutil.copytree(ROOT / source, Path(copy, source))
        text = Path(copy, file).read_text()
        assert text.count(old) == 1, f"{file} does not have {old!r} exactly once"
        Path(copy, file).write_text(text.replace(old, new))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(f"{copy}/{source}" for source in SOURCES)}
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider", f"tests/{tests}"]
        printed = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True).stdout
    return next((line.split()[1] for line in printed.splitlines() if line.startswith("FAILED")), None)


if __name__ == "__main__":
    unnoticed = 0
    for guard, mutation in MUTATIONS.items():
        test = failing_test(*mutation)
        unnoticed += test is None
        print(f"{guard}: {test or 'NO TEST FAILED'}", flush=True)
    sys.exit(unnoticed)
