"""Running `cbir` under strace, to see every address that it or a descendant binds or sends to."""

import ipaddress
import re
import subprocess

from tests.commands import CBIR

_ADDRESS = re.compile(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')
_CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg,execve"


def traced(folder, *command):
    """The output, the hosts beyond loopback, and the trace. An attempt counts though it fails here."""
    log = folder / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", _CALLS, "-o", log]
    done = subprocess.run([*strace, *map(str, command)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trace = log.read_text()
    hosts = map(ipaddress.ip_address, set(_ADDRESS.findall(trace)))
    beyond = {str(host) for host in hosts if not (getattr(host, "ipv4_mapped", None) or host).is_loopback}
    return done, beyond, trace


def traced_cbir(folder, *args):
    return traced(folder, CBIR, *args, "--json")
