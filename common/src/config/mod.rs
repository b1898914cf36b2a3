//! The configuration: one YAML file, the same on every node. `config.example.yaml` shows every key.

mod document;
mod marks;
mod node;
#[cfg(test)]
mod tests;
mod unused;
mod values;

use std::{
    env,
    path::{Path, PathBuf},
};

pub use document::{Document, Entry, Value};
use globset::{GlobBuilder, GlobMatcher};
use node::Layers;
pub use node::{NodeLimits, NodeSettings};
pub use values::{
    MAX_CORES, parse_address, parse_addresses, parse_memory, parse_positive_size, split_address,
};
use values::{parse_load_limit, parse_port};

use crate::{Error, Result};

const TASK_PORT: u16 = 7420;
const STATUS_PORT: u16 = 7421;
const NAME_NODE_PORT: u16 = 8020;

const CLUSTER_KEYS: [&str; 7] = [
    "nn_clustername",
    "nn_nodes",
    "mr_task_nodes",
    "mr_task_port",
    "mr_status_port",
    "mr_task_load_limit",
    "node_overrides",
];

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that was read, if there was one.
    pub path: Option<PathBuf>,
    pub cluster_name: Option<String>,
    /// `host:port`.
    pub name_nodes: Vec<String>,
    /// `host:port`. None means this process.
    pub task_nodes: Vec<String>,
    pub task_port: u16,
    pub status_port: u16,
    pub load_limit: Option<f64>,
    overrides: Vec<(GlobMatcher, Vec<Entry>)>,
    document: Document,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            cluster_name: None,
            name_nodes: Vec::new(),
            task_nodes: Vec::new(),
            task_port: TASK_PORT,
            status_port: STATUS_PORT,
            load_limit: None,
            overrides: Vec::new(),
            document: Document::default(),
        }
    }
}

impl Config {
    /// Reads `path`, or else `PLIMSOLL_CONFIG`, the user's file or the system's. None is needed.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let found =
            path.map(Path::to_owned).or_else(|| variable("PLIMSOLL_CONFIG")).or_else(|| {
                let system = ["/etc/plimsoll", "/usr/local/etc/plimsoll"].map(PathBuf::from);
                let folders = user_folder().into_iter().chain(system);
                folders.map(|folder| folder.join("config.yaml")).find(|path| path.exists())
            });
        match found {
            Some(path) => Self::from_document(Document::read(&path)?, path),
            None => Ok(Self::default()),
        }
    }

    /// Reads `text` as if it stood in the file `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::from_document(Document::parse(path, text)?, path.to_owned())
    }

    /// What the file comes to on a node with this name and RAM.
    pub fn node_settings(&self, node_name: &str, ram_bytes: u64) -> Result<NodeSettings> {
        self.node_layers(node_name).settings(ram_bytes)
    }

    /// The `cores` and `memory` that the file sets for a node.
    pub fn node_limits(&self, node_name: &str) -> NodeLimits {
        self.node_layers(node_name).limits()
    }

    /// The globs of `node_overrides` that match a node, the weakest first.
    pub fn overrides_of(&self, node_name: &str) -> Vec<String> {
        self.matching(node_name).map(|(glob, _)| glob.glob().to_string()).collect()
    }

    /// The globs of `node_overrides` that match none of these nodes.
    pub fn unmatched_overrides(&self, node_names: &[&str]) -> Vec<String> {
        let globs = self.overrides.iter().map(|(glob, _)| glob);
        let unmatched = globs.filter(|glob| !node_names.iter().any(|name| is_match(glob, name)));
        unmatched.map(|glob| glob.glob().to_string()).collect()
    }

    /// A key's value for a node as it is written, for use on another machine than that node.
    pub fn node_text(&self, node_name: &str, key: &str) -> Option<&str> {
        self.node_layers(node_name).entry(key)?.value.text().ok()
    }

    /// The whole file.
    pub fn text(&self) -> &str {
        self.document.text()
    }

    fn node_layers(&self, node_name: &str) -> Layers<'_> {
        self.layers(self.matching(node_name))
    }

    fn matching(&self, node_name: &str) -> impl Iterator<Item = &(GlobMatcher, Vec<Entry>)> {
        self.overrides.iter().filter(move |(glob, _)| is_match(glob, node_name))
    }

    fn layers<'a>(
        &'a self,
        overrides: impl Iterator<Item = &'a (GlobMatcher, Vec<Entry>)>,
    ) -> Layers<'a> {
        let mut layers = vec![self.document.entries()];
        layers.extend(overrides.map(|(_, entries)| entries.as_slice()));
        Layers { config: self, layers }
    }

    fn from_document(document: Document, path: PathBuf) -> Result<Self> {
        let known = || CLUSTER_KEYS.into_iter().chain(node::KEYS);
        let entries = document.entries();
        if let Some(entry) = entries.iter().find(|entry| !known().any(|key| key == entry.key)) {
            return Err(document.unknown(entry, known()));
        }
        let port = |value: &Value| parse_port(value.text()?);
        let addresses = |key, port| {
            get(&document, key, |value| parse_addresses(value.texts()?, port))
                .map(Option::unwrap_or_default)
        };
        let task_port = get(&document, "mr_task_port", port)?.unwrap_or(TASK_PORT);
        let config = Self {
            path: Some(path),
            cluster_name: get(&document, "nn_clustername", parse_name)?,
            name_nodes: addresses("nn_nodes", NAME_NODE_PORT)?,
            task_nodes: addresses("mr_task_nodes", task_port)?,
            task_port,
            status_port: get(&document, "mr_status_port", port)?.unwrap_or(STATUS_PORT),
            load_limit: get(&document, "mr_task_load_limit", |v| parse_load_limit(v.text()?))?,
            overrides: overrides(&document)?,
            document,
        };
        config.layers(config.overrides.iter()).check()?;
        Ok(config)
    }
}

/// A name matches with or without its domain.
fn is_match(glob: &GlobMatcher, node_name: &str) -> bool {
    glob.is_match(node_name) || glob.is_match(node_name.split('.').next().unwrap_or_default())
}

/// Where this user's job records and notes of finished outputs are kept.
pub fn state_folder() -> Option<PathBuf> {
    let base =
        variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(base.join("plimsoll"))
}

/// Where this user's `config.yaml` and cluster secret are kept.
pub fn user_folder() -> Option<PathBuf> {
    let base = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")))?;
    Some(base.join("plimsoll"))
}

fn parse_name(value: &Value) -> Result<String> {
    match value.text()?.trim() {
        "" => Err(Error::usage("the name is empty")),
        name => Ok(name.to_owned()),
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn overrides(document: &Document) -> Result<Vec<(GlobMatcher, Vec<Entry>)>> {
    let patterns = get(document, "node_overrides", Value::entries)?.unwrap_or_default();
    let parse = |pattern: &Entry| {
        let glob = GlobBuilder::new(&pattern.key).case_insensitive(true).build();
        let glob = glob.map_err(|error| document.error(pattern, error.kind()))?;
        let entries = pattern.value.entries().map_err(|error| document.error(pattern, error))?;
        match entries.iter().find(|entry| !node::KEYS.contains(&entry.key.as_str())) {
            Some(entry) if CLUSTER_KEYS.contains(&entry.key.as_str()) => {
                Err(document.error(entry, "is the same for all nodes; move it to the top level"))
            }
            Some(entry) => Err(document.unknown(entry, node::KEYS.into_iter())),
            None => Ok((glob.compile_matcher(), entries.to_vec())),
        }
    };
    patterns.iter().map(parse).collect()
}

fn get<'a, T>(
    document: &'a Document,
    key: &str,
    parse: impl FnOnce(&'a Value) -> Result<T>,
) -> Result<Option<T>> {
    let located =
        |entry: &'a Entry| parse(&entry.value).map_err(|error: Error| document.error(entry, error));
    find(document.entries(), key).map(located).transpose()
}

fn find<'a>(entries: &'a [Entry], key: &str) -> Option<&'a Entry> {
    entries.iter().find(|entry| entry.key == key && is_set(entry))
}

/// A key with nothing after it keeps its default.
fn is_set(entry: &Entry) -> bool {
    !matches!(entry.value, Value::Empty)
}
