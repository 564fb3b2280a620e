"""Runs a command, then prints its seconds and its peak resident bytes on a last line.

Linux starts a child's peak at its parent's size, so the parent has to be as small as this one.
"""

import os
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    if not (child := os.fork()):
        os.execv(sys.argv[1], sys.argv[1:])
    _, status, usage = os.wait4(child, 0)
    print(f"\n{time.perf_counter() - began} {usage.ru_maxrss * 1024}")
    sys.exit(os.waitstatus_to_exitcode(status))
