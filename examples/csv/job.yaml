# The exact total of the fees paid in each port, with columns chosen by name.
input: fees.csv
csv: true
header: true
key: port
reducer: "@sum"
value: fee
