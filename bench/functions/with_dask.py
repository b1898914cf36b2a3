import json
import operator
import os
import sys

import dask.bag

from bench.functions.shared import as_line, cents_of, parse_visit, sessions, user_of

if __name__ == "__main__":
    job, source, output = sys.argv[1:]
    cores = len(os.sched_getaffinity(0))
    lines = dask.bag.read_text(source, blocksize=os.path.getsize(source) // (2 * cores) + 1)
    if job == "words":
        rows = lines.map(str.split).flatten().frequencies()
    elif job == "totals":
        events = lines.map(json.loads)
        rows = events.foldby(user_of, lambda total, e: total + cents_of(e), 0, operator.add, 0)
    else:
        groups = lines.map(parse_visit).groupby(operator.itemgetter(0))
        by_time = operator.itemgetter(1)
        rows = groups.starmap(
            lambda user, own: list(sessions(user, sorted(own, key=by_time)))
        ).flatten()
    rows.map(as_line).to_textfiles(f"{output}/part-*", last_endline=True, num_workers=cores)
