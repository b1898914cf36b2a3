# Makes a small input fill many buffers, and sends most runs to disk.
mr_buffer_size: 64K
mr_buffer_size_tight: 64K
mr_sort_size: 256K
mr_shm_max: 128K
