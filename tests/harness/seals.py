import subprocess
import sys

import pytest

CAN_SEAL = sys.platform == "linux" and subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode == 0

needs_seal = pytest.mark.skipif(not CAN_SEAL, reason="this user may not make a network namespace")
