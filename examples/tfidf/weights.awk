# Multiplies each share of a word by the rarity that came before it.
BEGIN { FS = "\t" }
NF == 2 { rarity = $2; next }
{ printf "%s\t%s\t%.4f\n", $2, $1, $3 * rarity }
