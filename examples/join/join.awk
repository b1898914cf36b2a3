# Prints name, port and tonnes for each voyage of a known ship.
BEGIN { FS = OFS = "\t" }
$2 == 0 { ship = $1; name = $3; next }
$1 == ship { print name, $3, $4 }
