//! What a folder holds, to tell later what programs have written to it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Python makes this beside every module that it imports, and nobody misses it.
const PYTHON_CACHE: &str = "__pycache__";

/// The size and the time of last change of every file under a folder, by its path inside it.
#[derive(Default)]
pub(in crate::session) struct Inventory(BTreeMap<PathBuf, (u64, Option<SystemTime>)>);

impl Inventory {
    pub fn of(root: &Path) -> Self {
        let mut inventory = Self::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
                let Ok(metadata) = entry.metadata() else { continue };
                let name = folder.join(entry.file_name());
                if !metadata.is_dir() {
                    inventory.0.insert(name, (metadata.len(), metadata.modified().ok()));
                } else if entry.file_name() != PYTHON_CACHE {
                    folders.push(name);
                }
            }
        }
        inventory
    }

    pub fn written_since(self, earlier: &Self) -> Vec<PathBuf> {
        let written = self.0.into_iter().filter(|(name, state)| earlier.0.get(name) != Some(state));
        written.map(|(name, _)| name).collect()
    }
}
