"""Words each kind of divergence, with only the remedies that fit it."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from samerun_cassettes import words
from samerun_cassettes.canonical.form import Body, Form
from samerun_cassettes.canonical.hidden import revealed
from samerun_cassettes.config import host_matches
from samerun_cassettes.defaults import newest, providers
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.matching.divergence import Divergence, Sent, Suggestion, replay_with
from samerun_cassettes.matching.keys import Key
from samerun_cassettes.matching.onward import Onward
from samerun_cassettes.model import Call, Request
from samerun_cassettes.noise import side_traffic
from samerun_cassettes.noise.echoes import Echoes
from samerun_cassettes.noise.remedy import explain
from samerun_cassettes.words import counted

_MOST_SHOWN = 20
_AN_ANSWER = "answer: {status: 200, json: {}}"


class Asked(NamedTuple):
    """A request that matched nothing, and the step that it would have been."""

    request: Request
    host: str
    hash: str
    step: int
    onward: Onward | None = None

    @property
    def sent(self) -> Sent:
        return Sent.of(self.request.headers, self.request.body)


class Hint(NamedTuple):
    remedy: str
    commands: tuple[Suggestion, ...] = ()


def _brief(request: Request | Form) -> str:
    return f"{request.method} {words.clip(revealed(request.path), 120)}"


def _add_rule(glob: str, rule: str) -> str:
    return f"add this to samerun.yaml:\nhosts:\n  {json.dumps(glob)}: {{{rule}}}"


def _place(key: Key, request: Request) -> dict[str, Any]:
    return {"step": key.step, "host": key.host, "index": key.index, "method": request.method, "url": request.url}


def _listed(changes: Sequence[Change]) -> dict[str, Any]:
    shown = tuple(differences.shown(change) for change in changes[:_MOST_SHOWN])
    return {"differences": shown, "more_differences": len(changes) - len(shown)}


def _to_answer(onward: Onward) -> str:
    return f"For the stub's answer, first {_add_rule(onward.unanswered, _AN_ANSWER)}"


def _explained(
    key: Key,
    path: str,
    changes: Sequence[Change],
    body: Any,
    echoes: Echoes | None,
    onward: Onward | None,
    prefix: str = "",
) -> dict[str, Any]:
    def is_echoed(value: str) -> bool:
        return bool(echoes and echoes.has(value, key.step))

    why = explain(key.host, changes, body, path, is_echoed, onward.advice if onward else "")
    commands = [onward.command] if onward and why.is_real else []
    if why.may_be_noise:
        commands.append(Suggestion("learn"))
    if onward and onward.unanswered and why.is_real and "\n" not in why.remedy:
        why = why._replace(remedy=f"{why.remedy} {_to_answer(onward)}")
    fields = _listed(why.changes)
    summary = prefix + fields["differences"][0].sentence()
    if len(changes) > 1:
        at_least = "at least " if len(changes) >= differences.MOST else ""
        summary += f" (and {at_least}{counted(len(changes) - 1, 'more difference')})"
    return fields | {"cause": why.cause, "remedy": why.remedy, "commands": tuple(commands), "summary": summary}


def hint(request: Request, played: Iterable[Call]) -> Hint | None:
    """What else could have made an unchanged agent send this request, if anything is known to."""
    for glob, (library, way) in newest().cached_downloads.items():
        if host_matches(glob, request.host, request.path):
            return Hint(f"{library} downloads this once, and had it cached in the recording. In the replay, {way}.")
    refreshes = b"refresh_token" in request.body
    for call in played:
        is_same_service = call.request.host == request.host and (refreshes or call.request.path == request.path)
        answer = call.response.body[:16384].lower() if call.response and is_same_service else b""
        if b"token" in answer and (
            field := next((name for name in providers.EXPIRY_FIELDS if name.encode() in answer), "")
        ):
            return Hint(
                f"The likely cause is an expired token: an earlier answer from {request.host} has `{field}`, and the "
                "agent asks for a new one. Replay with --clock recorded. Where that cannot hold the agent's clock, "
                "convert the cassette to YAML and move that expiry into the future.",
                (replay_with("--clock", "recorded"),),
            )
    return None


def changed(
    asked: Asked, key: Key, changes: Sequence[Change], body: Any, hint: Hint | None, echoes: Echoes | None = None
) -> Divergence:
    fields = _explained(key, asked.request.path, changes, body, echoes, asked.onward)
    if hint and fields["cause"] == "content":
        fields |= hint._asdict()
    return Divergence(
        kind="changed", hash=asked.hash, recorded_hash=key.hash, sent=asked.sent, **_place(key, asked.request), **fields
    )


def changed_message(
    key: Key,
    request: Request,
    number: int,
    recorded: Body | None,
    replayed: Body | None,
    changes: Sequence[Change],
    echoes: Echoes | None = None,
) -> Divergence:
    was, now = (body.value if body else differences.ABSENT for body in (recorded, replayed))
    changes = changes or [Change("body", (), was, now)]
    fields = _explained(
        key, request.path, changes, recorded and recorded.value, echoes, None, f"in the agent's message {number}, "
    )
    old, new = (Form("", "", {}, {}, body).digest() if body else None for body in (recorded, replayed))
    return Divergence(kind="changed", hash=new, recorded_hash=old, **_place(key, request), **fields)


def _for_new_call(asked: Asked, recorded_hosts: Iterable[str]) -> Hint:
    host, onward = asked.host, asked.onward
    name, is_unknown = host.rsplit(":", 1)[0], host not in recorded_hosts
    if is_unknown and name != host and any(other.rsplit(":", 1)[0] == name for other in recorded_hosts):
        rule = _add_rule(f"{name}:*", "as: tools.local")
        return Hint(f"The recording called {name} on another port. If it is one service, {rule}")
    remedy = "If the new call is meant, record again"
    if_telemetry = f" If it is telemetry, {_add_rule(host, 'skip: true')}" if is_unknown else ""
    if onward and onward.flag == "--live":
        return Hint(f"{remedy}, or {onward.advice}.{if_telemetry}", (onward.command,))
    if not onward or (is_unknown and side_traffic.is_named_as_side(asked.request)):
        return Hint(f"{remedy}.{if_telemetry}")
    if is_unknown:
        remedy = f"If it is telemetry, give its host `skip: true`. {remedy}"
    return Hint(f"{remedy}, or {onward.advice}. {_to_answer(onward)}", (onward.command,))


def unrecorded(asked: Asked, by_host: Mapping[str, Sequence[Key]], hint: Hint | None) -> Divergence:
    keys, what = by_host.get(asked.host, ()), _brief(asked.request)
    place = _place(Key(asked.step, asked.host, keys[-1].index + 1 if keys else 1, ""), asked.request)
    if keys:
        summary = f"the recording has {counted(len(keys), 'call')} to this host, and {what} is call {len(keys) + 1}"
    else:
        summary = f"the recorded run never called this host ({what})"
    return Divergence(
        kind="extra" if keys else "unknown-host",
        hash=asked.hash,
        recorded_hash=None,
        summary=summary,
        sent=asked.sent,
        **(hint or _for_new_call(asked, by_host))._asdict(),
        **place,
    )


def out_of_order(key: Key, request: Request, missing: Key, expected: Form, changes: Sequence[Change]) -> Divergence:
    return Divergence(
        kind="out-of-order",
        hash=key.hash,
        recorded_hash=missing.hash,
        sent=Sent.of(request.headers, request.body),
        **_listed(changes),
        summary=f"{_brief(request)} was recorded as step {key.step}, after {_brief(expected)}, which has not come",
        remedy=f"If the order does not matter, {_add_rule(key.host, 'order: any')}",
        **_place(missing, request),
    )


def unused(key: Key, request: Request, number: int, noun: str) -> Divergence:
    return Divergence(
        kind="unused",
        hash=None,
        recorded_hash=key.hash,
        summary=f"the agent ended with {counted(number, noun)} unused, from {_brief(request)} on",
        remedy="If the agent is meant to stop early, add --allow-unused.",
        commands=(replay_with("--allow-unused"),),
        **_place(key, request),
    )


def cached(found: Divergence, unmade: Iterable[str]) -> Divergence:
    """For recorded calls that an agent makes only now and then. `unmade` has each by its HOST/PATH."""
    rules = "\n".join(f"  {json.dumps(glob)}: {{optional: true}}" for glob in dict.fromkeys(unmade))
    remedy = (
        "The agent did without a download or a check for updates, so it likely had the answer cached this time. "
        f"To let it ask or not, add this to samerun.yaml:\nhosts:\n{rules}"
    )
    return replace(found, cause="cached", remedy=remedy, commands=())


def stand_in(found: Divergence, sources: Sequence[str]) -> Divergence:
    """For a miss that would have gone live. `sources` are the HOST/PATH whose replayed answers gave a stand-in."""
    remedy = "Give the agent the real one: in its environment, in a file outside the workspace, or by --trigger-header."
    flags = [word for source in sources[:3] for word in ("--live", source)]
    if sources:
        remedy = f"It came from {words.listed(sources)}. Add {shlex.join(flags)}, so that it is fetched for real."
    return replace(
        found,
        kind="stand-in",
        differences=(),
        more_differences=0,
        cause="stand-in",
        summary=f"the call to {found.host} has a stand-in for a credential, and so was not sent live",
        remedy=remedy,
        commands=(replay_with(*flags),) if flags else (),
    )


def no_stub(found: Divergence) -> Divergence:
    rule = _add_rule(found.host, _AN_ANSWER)
    remedy = f"--stub covers this call, but the recording has no answer at its position. To give one, {rule}"
    return replace(found, remedy=remedy, commands=())
