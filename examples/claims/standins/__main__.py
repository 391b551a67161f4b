"""Run the stand-ins until interrupted: python -m examples.claims.standins FOLDER"""

import argparse
import shlex
import signal

from .gateway import Gateway

parser = argparse.ArgumentParser(prog="python -m examples.claims.standins", description="Serve the claims stand-ins.")
parser.add_argument("folder", help="gets ca.pem, requests.log and, once the port listens, env for a shell to source")
parser.add_argument("--port", type=int, default=0, help="on loopback; a free one by default")
parser.add_argument("--latency", type=float, default=0.0, metavar="SECONDS", help="added to every call")
options = parser.parse_args()

stop = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, stop)
try:
    gateway = Gateway(options.folder, port=options.port, latency=options.latency)
except OSError as error:
    parser.exit(1, f"The stand-ins cannot start: {error}. Choose another folder or port.\n")
with gateway:
    draft = gateway.folder / "env.new"
    draft.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in gateway.environment.items()))
    env = draft.replace(gateway.folder / "env")
    print(f"The stand-ins are up. Point a shell at them with: . {shlex.quote(str(env))}", flush=True)
    signal.sigwait(stop)
    env.unlink(missing_ok=True)
