# Keeps the documents whose text, which is their last member, has at least five words.
{
    text = $0
    sub(/.*"text": */, "", text)
    if (split(text, words, " ") >= 5) print
}
