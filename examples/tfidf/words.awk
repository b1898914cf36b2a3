# Prints the document's name before each of its words.
BEGIN { OFS = "\t"; document = ENVIRON["PLIMSOLL_INPUT_FILE"]; sub(/.*\//, "", document) }
{
    count = split(tolower($0), words, /[^a-z]+/)
    for (i = 1; i <= count; i++) if (words[i] != "") print document, words[i]
}
