"""`--workspace`: a folder as it was before a run, and a replay that changes nothing on the disk.

snapshot   reads the folder for `record`
restore    builds it again in a scratch folder, from the cassette and from a checkout that has the commit
staging    decides how the agent sees that folder, which `agent/mounts.py` then does
    history    checks one commit after another out, for `bisect`
"""
