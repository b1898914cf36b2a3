"""The one exception of a job."""

import re

# A frame of a traceback that its source does not follow.
BARE_FRAME = r'(?m)^( +)File "(.+)", line (\d+), in .+$(?!\n\1  )'
# The engine's messages name the flags of the command.
ARGUMENTS = {
    "--memory": "session(memory=...)",
    "--max-bad-records": "session(max_bad_records=...)",
    "--overwrite": "overwrite=True",
    "--skip-lines": "read_csv(skip_lines=...)",
}


class JobError(Exception):
    """A job has failed. Nothing of its output has appeared.

    Where a function of yours raised an exception, the message holds its traceback, the record, and
    that record's file and line.
    """

    __module__ = "plimsoll"

    def __init__(self, message: str) -> None:
        message = re.sub(BARE_FRAME, with_source, message)
        for flag, argument in ARGUMENTS.items():
            if flag in message and argument not in message:
                message += f"\n  hint: in Python, {flag} is {argument}"
        super().__init__(message)


def with_source(frame: re.Match[str]) -> str:
    """A worker cannot read a notebook's cell, or a script on another machine. This process can."""
    import linecache

    indent, filename, line = frame.groups()
    source = linecache.getline(filename, int(line)).strip()
    return f"{frame[0]}\n{indent}  {source}" if source else frame[0]
