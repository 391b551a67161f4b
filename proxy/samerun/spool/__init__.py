"""Recording into a store. docs/architecture.md follows a call through it.

In the process that forwards:

    draft        a run as the event loop knows it; it queues `jobs`
    worker_link  sends them to the `worker`, and starts that again if it dies

In the worker:

    writer       decodes and scrubs each call into its run's `journal`, and holds ended runs (`held`)
    assembly     writes a kept run whole, with its earlier turns, `process_calls` and the `overlap_log`
    encoder      compresses, shapes and encrypts that into the outbox, which lies in the spool's `directory`
    receipts     tell a client that its run is kept, once it is in the outbox
    uploader     takes it from there to the store

The writer, the encoder and the uploader have threads of their own, so a slow step does not hold up the steps before it.
All of them report to the `monitor`.
"""
