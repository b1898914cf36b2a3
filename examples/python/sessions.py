"""The visits in an access log: python sessions.py ../sessions/access.log OUTPUT_FOLDER

Each client's requests reach `visits` in order of time, so it remembers only the visit in hand.
"""

import sys
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import plimsoll

# So many seconds of silence end a visit.
PAUSE = 1800


class Request(NamedTuple):
    client: str
    time: int
    page: str


def parse(line: str) -> Request:
    client, _, _, time, zone, _, page, *_ = line.split()
    moment = datetime.strptime(time + zone, "[%d/%b/%Y:%H:%M:%S%z]")
    return Request(client, int(moment.timestamp()), page)


def visits(client: str, requests: Iterator[Request]) -> Iterator[dict[str, object]]:
    first = last = next(requests)
    pages = 1
    for request in requests:
        if request.time - last.time > PAUSE:
            yield {"client": client, "seconds": last.time - first.time, "pages": pages}
            first, pages = request, 0
        last, pages = request, pages + 1
    yield {"client": client, "seconds": last.time - first.time, "pages": pages}


log, output = sys.argv[1:]
requests = plimsoll.read_lines(log).map(parse)
requests.group_by("client", visits, order_by="time").write_jsonl(output)
