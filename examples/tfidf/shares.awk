# Turns the occurrences of one document's words into shares of all its words.
function finish(word) {
    for (word in occurrences) printf "%s\t%s\t%.12f\n", word, document, occurrences[word] / total
    split("", occurrences)
    total = 0
}
BEGIN { FS = "\t" }
$1 "" != document { finish(); document = $1 "" }
{ occurrences[$2] = $3; total += $3 }
END { finish() }
