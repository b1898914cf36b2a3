# Puts 0 after the key of a ship, and 1 after that of a voyage.
BEGIN { FS = OFS = "\t"; tag = ENVIRON["PLIMSOLL_INPUT_FILE"] ~ /ships\.tsv$/ ? 0 : 1 }
{ $1 = $1 OFS tag; print }
