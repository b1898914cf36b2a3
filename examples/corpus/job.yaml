# Turns crawled shards, some gzip and some zstd, into a corpus for training: it drops short and
# repeated texts, mixes the rest, and writes shards for each language, as corpus/lang=en/part-00000.jsonl.zst.
jsonl: true
steps:
  long:
    input: crawl
    mapper: awk -f keep.awk

  unique:
    verb: dedup
    from: long
    key: text

  mixed:
    verb: shuf
    from: unique
    seed: 7
    output: corpus
    output_by: lang
    part_size: 256M
    suffix: .jsonl.zst
