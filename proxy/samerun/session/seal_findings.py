"""What the seal did to a replay, added to its result. It does no I/O."""

import json
import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from samerun.agent.seal import Seal
from samerun.intercept.attempts import Address, Attempts
from samerun.reports import uncaptured
from samerun.reports.result import Result
from samerun_cassettes.config import Config
from samerun_cassettes.matching.divergence import Divergence, Suggestion, replay_with
from samerun_cassettes.model import Request, Uncaptured
from samerun_cassettes.words import listed

_SIGNS_OF_OTHER_USERS = re.compile(r"nobody|nogroup|65534|ermission denied|not permitted")
_OTHER_USERS = (
    "the seal needed a user namespace, in which other users' files belong to `nobody`, and root may not write to "
    "them; --no-seal does without"
)


def _is_skipped(address: Address, config: Config) -> bool:
    return any(config.rules(Request("CONNECT", f"https://{spelling}/")).skip for spelling in address.spellings)


def _cause(address: Address, noted: Sequence[Uncaptured]) -> tuple[str, str]:
    """What is known of a blocked connection, from the recording or from this run, and the remedy that fits."""
    spelled, allow = str(address.plain), uncaptured.to_allow(str(address.plain))
    if Uncaptured("connection", spelled) in noted:
        return "is not HTTP", f"If it is a database, {allow}."
    # A static program looks names up unseen, so the recording may know its address by number alone.
    programs = [one.by for one in uncaptured.of_kind(noted, "bypass") if one.what.endswith(f":{address.port}")]
    remedy = f"{uncaptured.TO_USE_THE_PROXY}. If it is a database, {allow}."
    if programs:
        return f"went round the proxy, as {listed(programs)} did", remedy
    if suspects := listed(one.what for one in uncaptured.of_kind(noted, "static")):
        return f"went round the proxy, perhaps from {suspects}", remedy
    return (
        "went round the proxy",
        f"If it is HTTP, the doctor says how to record it. If it is a database, {allow}.",
    )


def _divergence(blocked: list[Address], step: int, noted: Sequence[Uncaptured]) -> Divergence:
    first = blocked[0]
    cause, remedy = _cause(first, noted)
    is_http = Uncaptured("connection", str(first.plain)) not in noted
    commands = [Suggestion("doctor")] if is_http else []
    if first.is_local:
        commands.append(replay_with("--allow-port", str(first.port)))
    return Divergence(
        kind="blocked",
        step=step,
        host=str(first),
        index=1,
        method="CONNECT",
        url=str(first),
        hash=None,
        recorded_hash=None,
        summary=f"the seal blocked a connection to {listed(map(str, blocked))}, which {cause}",
        cause="bypass",
        commands=tuple(commands),
        remedy=f"{remedy} "
        f"If the run does not need it, add this to samerun.yaml:\nhosts:\n  {json.dumps(str(first))}: {{skip: true}}",
    )


def with_blocked(
    result: Result,
    attempts: Attempts,
    config: Config,
    recorded: Sequence[Uncaptured],
    *,
    own_port: int | None,
    stops: bool,
) -> Result:
    """With `stops`, a blocked connection is the run's divergence, and the cause of whatever else went wrong."""
    blocked = [one for one in attempts.blocked if not (one.is_local and one.port == own_port)]
    blocked = [one for one in blocked if not _is_skipped(one, config)]
    notes = [*result.warnings, *uncaptured.of_replay(attempts.uncaptured)]
    if datagrams := listed(str(one) for one in attempts.datagrams if not _is_skipped(one, config)):
        notes.append(f"the seal blocked datagrams to {datagrams}")
    if blocked:
        found = _divergence(blocked, result.played + 1, (*recorded, *attempts.uncaptured))
        if stops:
            notes += [result.error] if result.error else []
            result = replace(result, verdict="diverged", divergence=found, error=None)
        else:
            notes.append(found.summary)
    return replace(result, blocked=tuple(map(str, blocked)), warnings=tuple(notes))


def with_side_effects(result: Result, seal: Seal) -> Result:
    notes = list(result.warnings)
    if closed := listed(str(descriptor) for descriptor in seal.inherited if descriptor > 2):
        notes.append(f"the seal closed the network sockets that the agent would have inherited: descriptor {closed}")
    if leads_out := any(descriptor <= 2 for descriptor in seal.inherited):
        notes.append("not sealed: the agent's standard input or output is a network socket")
    differences = result.divergence.differences if result.divergence else ()
    shows = any(_SIGNS_OF_OTHER_USERS.search(str(difference.replayed)) for difference in differences)
    ended_otherwise = result.exit_code not in (0, None, result.recorded_exit_code) and not differences
    if seal.has_own_users and (shows or ended_otherwise or os.geteuid() == 0):
        notes.append(_OTHER_USERS)
    return replace(result, sealed=not leads_out, seal=None if leads_out else "namespace", warnings=tuple(notes))
