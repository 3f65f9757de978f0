import subprocess
import sys

from streamid.sources.descriptors import SPARE

PROGRAM = """
import resource
from streamid.sources.descriptors import allow_open_files

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))
for purpose, count in ("calls", 100), ("ports", 200), ("calls", 100), ("crowd", 5000):
    allow_open_files(purpose, count)
    print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""


def test_each_purpose_gets_room_beside_the_others_up_to_the_hard_limit():
    limits = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert [*map(int, limits)] == [SPARE + 100, SPARE + 300, SPARE + 300, 1024]
