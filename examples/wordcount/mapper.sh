#!/bin/sh
# Prints each word of its input on a line of its own, in lower case.
awk -F "[^A-Za-z']+" '{ for (i = 1; i <= NF; i++) if ($i != "") print tolower($i) }'
