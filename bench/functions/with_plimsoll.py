import sys

import plimsoll
from bench.functions.shared import cents_of, parse_visit, sessions, user_of

job, source, output = sys.argv[1:]
if job == "words":
    plimsoll.read_lines(source).flat_map(str.split).count_by().write_lines(output)
elif job == "totals":
    plimsoll.read_jsonl(source).sum_by(user_of, cents_of).write_lines(output)
else:
    visits = plimsoll.read_lines(source).map(parse_visit)
    visits.group_by(0, sessions, order_by=1).write_lines(output)
