"""How a run's id travels: as `x-samerun-run`, and as the W3C baggage member `samerun-run`."""

from urllib.parse import quote, unquote_plus

from samerun_cassettes.model import Headers, header, without

HEADER = "x-samerun-run"
_MEMBER = "samerun-run"


def _name_of(member: str) -> str:
    return member.partition("=")[0].strip()


def text_of(headers: Headers, name: str) -> str:
    return header(headers, name).encode("latin-1").decode(errors="backslashreplace").strip()


def header_value(run_id: str) -> str:
    return run_id.encode(errors="replace").decode("latin-1")


def carried(headers: Headers) -> str:
    """The id that these headers carry; empty if they have none."""
    if run_id := text_of(headers, HEADER):
        return run_id
    for member in header(headers, "baggage").split(","):
        if _name_of(member) == _MEMBER:
            return unquote_plus(member.partition("=")[2].partition(";")[0].strip(), errors="backslashreplace")
    return ""


def removed(headers: Headers) -> Headers:
    """The headers as a service is to see them. Other members of the baggage stay."""
    kept = []
    for name, value in headers:
        lowered = name.lower()
        if lowered == "baggage" and _MEMBER in value:
            if members := [member for member in value.split(",") if _name_of(member) != _MEMBER]:
                kept.append((name, ",".join(members).strip()))
        elif lowered != HEADER:
            kept.append((name, value))
    return tuple(kept)


def added(headers: Headers, run_id: str) -> Headers:
    """The headers with this id in both places, and with no other. Some libraries read only one `baggage` header."""
    headers = removed(headers)
    members = [f"{_MEMBER}={quote(run_id, safe='', errors='replace')}", header(headers, "baggage")]
    return (*without(headers, "baggage"), (HEADER, header_value(run_id)), ("baggage", ",".join(filter(None, members))))
