//! Listing, ranged reads and atomic commits on local files, S3 and HDFS.
//!
//! [`Storage`] finds and reads inputs. [`FolderOutput`] and [`FileOutput`] gather a job's output
//! out of sight, and publish all of it or nothing.

mod item;
mod list;
mod local;
mod output;
mod part;
pub mod platform;
mod remote;
mod settings;
pub mod side_files;
mod storage;
#[cfg(test)]
mod testing;

pub use list::{ListOptions, TooManyFiles};
pub use output::{FileOutput, FileTail, FolderOutput, Staging, check_close, cut_back};
pub use part::PartWriter;
pub use plimsoll_common::location::ListRules;
pub use settings::StorageSettings;
pub use storage::Storage;

/// The cryptography behind all of Plimsoll's TLS.
#[expect(deprecated, reason = "the post-quantum provider needs a large C library")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
