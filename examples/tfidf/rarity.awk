# Counts the documents, and then prints each word's inverse document frequency.
BEGIN { FS = "\t" }
NF == 2 { documents++; next }
{ printf "%s\t%.12f\n", $2, log(documents / $3) }
