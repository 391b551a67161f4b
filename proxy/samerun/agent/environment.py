"""The variables that send common clients through the proxy and make them trust it."""

import atexit
import json
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from samerun.agent import library, trust
from samerun.agent.library import Plan, Wiring
from samerun_addons.tls import authority
from samerun_cassettes.errors import SamerunError, reason

PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy")
TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
    "PIP_CERT",
)
# Each of these would take some client around the proxy, or is samerun's own secret.
CLEARED = (
    "no_proxy",
    "no_grpc_proxy",
    "all_proxy",
    "grpc_proxy",
    "ws_proxy",
    "wss_proxy",
    "socks_proxy",
    "samerun_identity",
)


def variables(port: int, trusted: Path) -> dict[str, str]:
    proxy = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{port}")
    return proxy | dict.fromkeys(TRUST_VARIABLES, str(trusted)) | {"NODE_USE_ENV_PROXY": "1"}


def wired(wiring: Wiring, trusted: Path, plan: Plan | None, added: dict[str, str]) -> dict[str, str]:
    """What differs from one agent to the next. With the library, a child that lacks these or `added` gets them back."""
    own = variables(wiring.proxy_port, trusted)
    if plan is None:
        return own
    given = os.environ | added
    if plan.intercepts:
        certificate = wiring.certificate or user_certificate()
        own |= trust.for_other_clients(trusted, certificate, certificate.parent, given)
    if plan.commands:  # a real tool is run without these, which the stub knows by their checksums
        marks = {name: zlib.crc32(os.fsencode(value)) for name, value in own.items()}
        plan = plan._replace(stub=(*plan.stub, json.dumps(marks)))
    return own | library.preloading(given) | library.settings(plan, wiring, own | added if plan.intercepts else added)


def taken() -> dict[str, str]:
    """The user's own values of the variables that samerun replaces or clears."""
    replaced = (*PROXY_VARIABLES, *TRUST_VARIABLES, "NODE_USE_ENV_PROXY", "JAVA_TOOL_OPTIONS", "SYSTEM_WGETRC")
    cleared = [name for name in CLEARED if not name.startswith("samerun_")]
    return {name: value for name, value in os.environ.items() if name in replaced or name.lower() in cleared}


def for_agent(wiring: Wiring, trusted: Path, plan: Plan | None, added: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in (os.environ | added).items() if name.lower() not in CLEARED}
    return kept | wired(wiring, trusted, plan, added)


@cache
def scratch_folder() -> Path:
    import shutil
    import tempfile

    for parent in (None, "/dev/shm"):  # a container with a read-only root can still write to the second
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix="samerun-", dir=parent)
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            return Path(folder)
    raise SamerunError("there is no folder to keep certificates in; set TMPDIR")


def user_certificate() -> Path:
    """That of this user's authority. It is kept between runs, so the agent can start before any key is loaded."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    try:
        return authority.for_any_date(authority.ensure(Path(folder, "samerun").absolute()))
    except SamerunError:  # a read-only home, as in many containers
        return authority.ensure(scratch_folder())


def with_usual_trust(certificate: Path) -> Path:
    """A bundle that also has what was trusted before, so that recording does not break a client that goes direct."""
    from samerun_addons.upstream import trusted_file

    usual = Path(os.environ.get("SSL_CERT_FILE") or trusted_file())
    bundle = scratch_folder() / "bundle.pem"
    try:
        bundle.write_bytes(certificate.read_bytes() + usual.read_bytes())
    except OSError as error:
        raise SamerunError(f"cannot bundle the trusted certificates: {error}") from error
    return bundle


def with_remote_trust(ca: Path) -> tuple[Path, Path]:
    """A copy of another proxy's certificate, and a bundle that adds all that the agent's clients trusted before."""
    import ssl

    from samerun_addons.upstream import trusted_file

    try:
        own = trust.certificates_in(ca.read_bytes())
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(own).decode())
    except ValueError as error:
        raise SamerunError(f"{ca} holds no certificate; give the ca.pem of the proxy's --ca-dir") from error
    except OSError as error:
        why = "it is damaged" if isinstance(error, ssl.SSLError) else reason(error)
        raise SamerunError(f"cannot read {ca}: {why}; give the ca.pem of the proxy's --ca-dir") from error
    trusted = list(own)
    for name in {trusted_file(), *filter(None, map(os.environ.get, TRUST_VARIABLES))}:
        with suppress(OSError):
            trusted += trust.certificates_in(Path(name).read_bytes())
    folder = scratch_folder()
    files = {folder / "ca.pem": own, folder / "bundle.pem": list(dict.fromkeys(trusted))}
    try:
        folder.chmod(0o755)  # the agent may change its user
        for path, certificates in files.items():
            path.write_bytes(b"".join(certificates))
            path.chmod(0o644)
    except OSError as error:
        raise SamerunError(f"cannot bundle the trusted certificates: {error}") from error
    return folder / "ca.pem", folder / "bundle.pem"
