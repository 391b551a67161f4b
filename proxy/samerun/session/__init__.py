"""The one way to replay a cassette and get a verdict.

    settings    what the user chose: the policy for misses, the trigger, what the seal lets through
    playback    the addon and its verdict, which is all that a proxy with no agent of its own needs
    session     an agent behind a playback, from `--before` to the verdict, in the foreground or in a suite
    supervisor  what happens while that agent lives: the time limit, the allowed ports, the trigger

`settings` and `session` import neither asyncio nor mitmproxy until the agent has been started.
"""
