"""The way of a call that is replayed: gathered, matched, and answered from the cassette."""
