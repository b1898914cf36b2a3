//! What gives a location its meaning.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use plimsoll_common::config::Config;
use serde::{Deserialize, Serialize};

/// What a node must know to take a location as the planner does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageSettings {
    /// Where relative paths start. Empty means this process's current folder.
    pub folder: OsString,
    /// The `NAME` in `hdfs://NAME/path` that stands for `name_nodes`.
    pub cluster_name: Option<String>,
    /// Each as `host:port`.
    pub name_nodes: Vec<String>,
    /// Credentials never travel: each node has its own, or reads through the planner.
    pub s3_endpoint: Option<String>,
}

impl StorageSettings {
    /// Those of a job that starts in this process.
    pub fn here(config: &Config) -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let endpoints = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
        Self {
            folder: env::current_dir().unwrap_or_default().into(),
            cluster_name: config.cluster_name.clone(),
            name_nodes: config.name_nodes.clone(),
            s3_endpoint: endpoints.into_iter().find_map(variable),
        }
    }

    pub(crate) fn path(&self, location: &OsStr) -> PathBuf {
        let location = location.as_bytes();
        let path = location.strip_prefix(b"file:").filter(|path| path.starts_with(b"/"));
        Path::new(&self.folder).join(OsStr::from_bytes(path.unwrap_or(location)))
    }
}
