"""Starting the agent: its command, its environment, its seal and its signals.

`launch` starts one agent, and `forkserver` and `preload` start many. `child` is what each of them does before exec.
"""
