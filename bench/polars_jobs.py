"""The workloads in Polars: `polars_jobs.py JOB INPUT OUTPUT`."""

import sys

import polars as pl

job, path, output = sys.argv[1:]
source = sys.stdin.buffer.read() if path == "/dev/stdin" else path

if job == "dedup-json":
    documents = pl.scan_ndjson(source, schema={"id": pl.Int64, "text": pl.String})
    documents.unique("text", keep="first", maintain_order=True).sink_ndjson(output)
    sys.exit()

if job == "sort-numeric":
    schema = pl.Schema({"url": pl.String, "n": pl.Int32})
    table = pl.scan_csv(source, has_header=False, separator="\t", quote_char=None, schema=schema)
    result = table.sort("n", "url")
elif job == "sort-integers":
    schema = pl.Schema({"n": pl.Int64})
    result = pl.scan_csv(source, has_header=False, quote_char=None, schema=schema).sort("n")
elif job == "sort-floats":
    result = pl.scan_lines(source).sort(pl.col("line").cast(pl.Float64))
elif job == "dedup":
    result = pl.scan_lines(source).unique(maintain_order=True)
elif job == "shuf":
    result = pl.scan_lines(source).select(pl.col("line").shuffle())
elif job == "sort":
    result = pl.scan_lines(source).sort("line")
else:
    keys = pl.scan_lines(source)
    if job == "count-words":
        keys = keys.select(pl.col("line").str.split(" ").explode()).filter(pl.col("line") != "")
    result = keys.group_by("line").len().sort("line")

result.sink_csv(output, include_header=False, separator="\t", quote_style="never")
