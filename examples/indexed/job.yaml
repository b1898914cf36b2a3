# The highest wave at each buoy. waves.index gives a buoy's name and its bytes in waves.bin, where
# a reading is a 32-bit time, a 16-bit height in centimetres and two spare bytes, all big-endian.
# Each becomes the line: buoy, start, end, time, height.
input: waves.bin
index: waves.index
index-fields: 2,3
unpack: N n x2
key: "1,1"
reducer: "@max"
value: 5
