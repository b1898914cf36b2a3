# Joins each voyage to its ship. The mapper tags a row by the file it came from, and the tag
# sorts the ship before its voyages.
input: [ships.tsv, voyages.tsv]
per-file: true
mapper: awk -f tag.awk
key: ["1,1", "2,2n"]
partition-key: "1,1"
reducer: awk -f join.awk
