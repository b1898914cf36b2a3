# Weighs each word of each document by TF-IDF: its share of the document's words, times the
# logarithm of how rare the documents with that word are. Each comment names a step's fields.
steps:
  # document, word, occurrences
  counts:
    input: docs
    per-file: true
    mapper: awk -f words.awk
    key: "1,2"
    reducer: "@count"

  # word, document, share
  shares:
    from: counts
    reducer: awk -f shares.awk

  # document
  documents:
    from: counts
    mapper: cut -f1
    reducer: "@first"

  # word, the number of documents that have it
  spread:
    verb: count
    from: shares
    key: "1,1"

  # word, rarity. One reducer reads all documents, and then the words.
  rarity:
    from: [documents, spread]
    mapper: awk '{ print "all\t" $0 }'
    reducer: awk -f rarity.awk
    partitions: 1

  # document, word, weight. Equal keys arrive in the order of `from`, so a word's rarity is first.
  weights:
    from: [rarity, shares]
    reducer: awk -f weights.awk

  ranking:
    verb: sort
    from: weights
    field-separator: "\t"
    keys: ["1,1", "3,3nr"]
    output: tfidf.tsv
