//! A scratch folder with a storage whose relative paths start there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use plimsoll_common::{Result, location::InputFile};

use crate::{ListOptions, Storage, StorageSettings};

pub struct Scratch {
    folder: tempfile::TempDir,
    pub storage: Storage,
}

impl Scratch {
    /// Each file holds its own path.
    pub fn with(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = StorageSettings { folder: folder.path().into(), ..Default::default() };
        let scratch = Self { folder, storage: Storage::new(settings) };
        for file in files {
            scratch.write(file, file);
        }
        scratch
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// The names in a folder, hidden ones too.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn list(&self, location: &str) -> Result<Vec<InputFile>> {
        self.storage.list(&[location.into()], &ListOptions::default())
    }
}
