"""The limits on input. docs/guarantees.md states each of them."""

from samerun_cassettes.errors import LimitError

MIB = 1 << 20

BODY = 64 * MIB  # one decoded body, or all the messages of one WebSocket
LINE = 3 * BODY  # one call in a cassette, which leaves room for two bodies in base64
TEXT_FILE = 192 * MIB  # a YAML, HAR or VCR file, which is parsed in memory
CASSETTE = 4096 * MIB  # a run after decompression
CALLS = 200_000  # in one run
PARTS = 16  # files that a store may split one run into, each within CASSETTE and CALLS
VALUES = 4_000_000  # in a text file or one call of a cassette, where a body that is a string is one
WORKSPACE = 64 * MIB  # the stored content of a workspace's files
WORKSPACE_ENTRIES = 200_000
CODINGS = 5  # content codings, one on top of another; a body with more stays as it is
DEPTH = 200  # nesting of JSON or YAML
ALIASED_NODES = 1_000_000  # values that YAML aliases may add to a document


def check_body(size: int) -> None:
    if size > BODY:
        raise LimitError(f"a body is past the limit of {BODY // MIB} MiB")


def check_pieces(pieces: int) -> None:
    """An endless stream of tiny or empty pieces takes memory too, and no cassette could hold it."""
    if pieces > VALUES:
        raise LimitError(f"a call is past the limit of {VALUES:,} pieces")


def check_calls(calls: int) -> None:
    if calls > CALLS:
        raise LimitError(f"the run is past the limit of {CALLS:,} calls")
