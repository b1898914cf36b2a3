# Keeps the first read of each sequence. A record is four lines, and with line ends as the field
# separator, field 2 is the sequence.
input: reads.fastq
lines-per-record: 4
field-separator: '\n'
key: "2,2"
reducer: "@first"
