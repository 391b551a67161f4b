import platform
import subprocess

import pytest

from tests.harness.commands import python

_MEGABYTES_KEPT = """
import asyncio, ctypes, mmap, sys
from samerun.spool import memory
from samerun.threads import in_thread

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE >> 20

def seal(size=1 << 20):
    assert len(b"x" * (30 * size))
    assert len([b"x" * (2 * size) for _ in range(20)])

async def main():
    if sys.argv[1] == "tuned":
        memory.keep_giving_back()
    before = resident()
    await in_thread(seal)
    ctypes.CDLL(None).malloc_trim(0)
    print(resident() - before)

asyncio.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_what_a_thread_took_for_a_large_run_goes_back_to_the_system():
    stock, tuned = (int(subprocess.check_output(python(_MEGABYTES_KEPT, way))) for way in ("stock", "tuned"))
    assert tuned < 10 < stock
