"""Recording into a store.

A call goes from the event loop to `keeper`, which scrubs it and appends it to its run's `journal` in the `spool`. A run
that is kept goes on to `packer`, which seals it into the outbox, and `courier` takes it from there to the store. Each
of the three has threads of its own, so a slow step holds up neither the traffic nor the steps before it.
"""
