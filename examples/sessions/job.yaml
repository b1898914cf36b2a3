# Visits in an access log. A secondary sort brings each client's requests to the reducer in order
# of time, so it needs to remember only the visit in hand.
input: access.log
mapper: awk -f requests.awk
key: ["1,1", "2,2n"]
partition-key: "1,1"
reducer: awk -f sessions.awk
