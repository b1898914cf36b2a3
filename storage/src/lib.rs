//! Listing, ranged reads and atomic commits on local files, S3 and HDFS.
