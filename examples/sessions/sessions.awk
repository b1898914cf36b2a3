# One line for each visit: client, start, seconds, pages. Half an hour of silence ends a visit.
BEGIN { FS = OFS = "\t" }
function report() { if (pages != "") print client, start, last - first, pages }
$1 != client || $2 - last > 1800 { report(); client = $1; first = $2; start = $3; pages = "" }
{ last = $2; pages = pages (pages == "" ? "" : " ") $4 }
END { report() }
