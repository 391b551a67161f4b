"""The one way to replay a cassette and get a verdict.

    settings    what the user chose: the policy for misses, the trigger, what the seal lets through
    playback    the addon and its verdict, which is all that a proxy with no agent of its own needs
    session     an agent behind a playback, from `--before` to the verdict, in the foreground or in a suite
    foreground  starts one agent with samerun's own terminal; `record` and `doctor` use it too
    agent_proxy serves an addon to one agent until that exits
    suite       many sessions in one warm proxy
    supervisor  what happens while that agent lives: the time limit, the allowed ports, the trigger
    files       the workspace that the agent sees
    reach       what the preloaded library is to do in the agent

`settings` and `session` import neither asyncio nor mitmproxy until the agent has been started.
"""
