"""The limits on input. docs/guarantees.md states each of them."""

MIB = 1 << 20

BODY = 64 * MIB  # one decoded body, or all the messages of one WebSocket
LINE = 13 * BODY  # one call in a cassette: two bodies, whose every byte JSON may spell with six
TEXT_FILE = 512 * MIB  # a YAML, HAR or VCR file, which is parsed in memory
CASSETTE = 8192 * MIB  # a cassette after decompression
DEPTH = 200  # nesting of JSON or YAML
ALIASED_NODES = 5_000_000  # values that YAML aliases may add to a document
