# Every key of Plimsoll's configuration, at its default. A key with no value is unset.
# Sizes are bytes or carry a unit (64M, 2 GiB, 2gb); all units are powers of 1024.
# docs/configuration.md says where this file is looked for, and how the keys combine.

# --- The cluster

# Task nodes, each `host` or `host:port`, such as [a1, a2, "big1:7500"]. With none, jobs run in
# the process that starts them.
mr_task_nodes: []
# Tasks to plan for each server, a float. Unset, the plan follows the cores that the nodes have.
# It shapes the plan only: a server runs one task for each core.
mr_task_load_limit:
# The port that runs tasks. It always speaks TLS and asks for the cluster secret.
mr_task_port: 7420
# The read-only HTTP port: status, metrics and a live page.
mr_status_port: 7421
# The address of the task port. Unset, it is loopback, or the node's own address under
# `cluster start` and `--slurm`.
mr_task_bind:
# The address of the status port. Unset, it is loopback.
mr_status_bind:
# Shipped files, logs and spilled runs. Unset, it is a private folder on disk rather than tmpfs.
mr_task_tmpdir:

# --- Each node's size

# Run this many tasks at once, whatever the machine has. --cores beats it.
cores:
# Use no more RAM than this, users' programs included, such as 16G. --memory beats it.
memory:

# --- HDFS

# The name service in hdfs://NAME/path.
nn_clustername:
# Its name nodes, each `host:port`, tried in turn.
nn_nodes: []

# --- The buf pool: buffers, hash tables, the server itself and users' programs

# Above high, buffers are tight and sorts spill early, until use drops below low. At max nothing
# more is granted. The factors are fractions of the node's RAM.
mr_buf_low_factor: 0.25
mr_buf_high_factor: 0.5
mr_buf_max_factor: 0.75
# The same marks as sizes. Each beats its factor. To set mr_buf_max alone and have the other two
# follow it as 1 : 2 : 3, remove the factors above.
mr_buf_low:
mr_buf_high:
mr_buf_max:

# --- The shm pool: sorted runs that wait for their Shuffle

# Above high, runs go to disk, until use drops below low. The factors are fractions of RAM / 8.
mr_shm_low_factor: 0.25
mr_shm_high_factor: 0.5
mr_shm_max_factor: 0.75
# The same marks as sizes. Each beats its factor.
mr_shm_low:
mr_shm_high:
mr_shm_max:

# --- Buffers

# The most that Map, Emap and Sort buffer for each file. A Shuffle divides it among its files.
mr_buffer_size: 64M
# The same while buf is scarce.
mr_buffer_size_tight: 16M
# The most that one sort buffer holds.
mr_sort_size: 128M

# --- Unequal nodes

# A glob on a node's name, then that node's own cores, memory, tmpdir, bind, watermark and buffer
# keys. They beat the keys above in either form. Where several globs set a key, the last wins.
node_overrides:
#  "big*":
#    cores: 48
#    mr_task_tmpdir: /ssd/plimsoll
#    mr_buf_max: 200G
