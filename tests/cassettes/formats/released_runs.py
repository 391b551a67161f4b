"""What the files in `samples/` hold. Those are never written again: every later release has to read them as this."""

from samerun_cassettes.model import (
    Call,
    Cassette,
    Coded,
    Folders,
    Message,
    Outcome,
    Pack,
    Parent,
    Piece,
    Process,
    Request,
    Response,
    Run,
    Uncaptured,
)
from samerun_cassettes.workspace import Entry, Git, Staged, Workspace

JSON = (("content-type", "application/json"),)

VERSION_1 = Cassette(
    Run("run-1", "2026-12-25T12:00:00Z", "full", {"claim": "CLM-1", "n": "010"}, Parent("run-0", 2)),
    [
        Call(
            Request("POST", "https://model.test/v1/messages", JSON, b'{"a":["no",1.5,null]}'),
            Response(
                200,
                (("X-A", "1"), ("X-A", "\xe9")),
                b"data: 1\n\ndata: 2\n\n",
                "OK",
                0.1,
                (Piece(0.1, 9), Piece(0.2, 9)),
            ),
            at=0.5,
            took=0.25,
        ),
        Call(Request("PUT", "http://127.0.0.1:8000/", (), b"\xff\x00"), None, "dropped", "refused", at=1.0),
        Call(
            Request("GET", "https://socket.test/"),
            Response(101),
            "open",
            messages=(
                Message("agent", "text", b"hi", 0.1),
                Message("service", "binary", b"a"),
                Message("agent", "close", b"1000 "),
            ),
        ),
        Call(Request("POST", "https://grpc.test/a.B/C"), Response(200, trailers=(("grpc-status", "0"),))),
    ],
    Outcome(1, True, "two runs were in flight", 1, Call(Request("POST", "http://agent.test/run"), Response(500))),
)

_GZIPPED = bytes.fromhex("1f8b0800000000000203abae050043bfa6a302000000")  # {}
_WORKSPACE = Workspace(
    "/srv/shop",
    (
        Entry(".", "folder", 0o755, 1.5),
        Entry("a.py", "committed", time=2.0),
        Entry("n%C3%B6tes", text="to do\n"),
        Entry("logo", base64="/wA="),
        Entry("latest", "link", 0o777, text="a.py"),
        Entry(".env", "borrowed-file"),
        Entry(".venv", "borrowed-folder", 0o755),
    ),
    Git(
        "a" * 40,
        "refs/heads/main",
        {"refs/heads/main": "a" * 40},
        (Staged(Entry("a.py", mode=0o100644, text="pass\n"), 2),),
        (("init.defaultbranch", "main"),),
        "*.log\n",
        ("hooks",),
    ),
    "src",
)

# Each field that version 2 adds has a value here.
VERSION_2 = Cassette(
    Run(
        "run-2",
        "2026-12-29T12:00:00Z",
        labels={"order": "4711"},
        defaults=2,
        process=Process("Asia/Tokyo", "1", {"policy": "*policy.py*"}, Folders("/srv/shop/src", "/home/desk", "/tmp")),
        workspace=_WORKSPACE,
    ),
    [
        Call(
            Request("GET", "https://orders.test/4711"),
            Response(200, (("content-encoding", "gzip"),), b"{}", coded=Coded(_GZIPPED)),
            at=0.0,
            turn=1,
        ),
        Call(
            Request("POST", "stdio://policy/run", JSON, b'{"arguments":["policy.py"]}'),
            Response(200, (("content-type", "text/event-stream"),), b'data: {"exit":0}\n\n'),
            at=1.0,
        ),
        Call(Request("GET", "https://settings.test/"), Response(204), shared="process"),
        Call(Request("GET", "https://orders.test/4712"), Response(404), at=1.5, shared="overlap"),
    ],
    Outcome(
        failed=True,
        ingress=Call(Request("POST", "http://agent.test/chat", (), b"second"), Response(500)),
        kept="failed",
        earlier=(Call(Request("POST", "http://agent.test/chat", (), b"first"), Response(200)),),
        missing_turns=1,
        missing_shared=2,
        packs=(Pack("pack-1", -3.0, (1, 4)), Pack("part-2", 0.0, (1,), is_part=True)),
        uncaptured=(Uncaptured("bypass", "db.test:5432", "tool"),),
    ),
)
