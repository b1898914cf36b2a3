//! Tells whether an output is complete and current.
//!
//! An output holds nothing but its records, so what it was made from is noted in the user's state
//! folder: one hash of its step's identity and of the size and time of each of its files. A receipt
//! that is lost costs only the work of making the output again.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use plimsoll_common::{config::state_folder, location::Location, step::Target};
use plimsoll_storage::{ListOptions, Storage};

use crate::identity::{Identity, hash};

const KEEP_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// One job in this many removes the receipts that have expired.
const SWEEP_ODDS: u32 = 64;

pub(crate) struct Receipt {
    path: PathBuf,
    output: Location,
    is_folder: bool,
    identity: u128,
}

/// What an output is known by from one run of its job to the next.
pub(crate) fn output_key(storage: &Storage, location: &Location) -> u128 {
    let path = Path::new(&storage.settings().folder).join(location.as_path());
    hash(&path.components().collect::<PathBuf>().as_os_str())
}

impl Receipt {
    /// `None` for an output that has no name, or a user who has no home.
    pub fn of(storage: &Storage, target: &Target, identity: &Identity) -> Option<Self> {
        let output = target.location()?.clone();
        Some(Self {
            path: state_folder()?.join(format!("outputs/{:032x}", output_key(storage, &output))),
            is_folder: matches!(target, Target::Folder { .. }),
            identity: hash(identity),
            output,
        })
    }

    pub fn is_current(&self, storage: &Storage) -> bool {
        let Ok(noted) = fs::read_to_string(&self.path) else { return false };
        self.text(storage, &self.output) == Some(noted)
    }

    /// Notes the output as it stands at `sealed`, which is about to be given its name, or else as it
    /// stands under that name.
    pub fn write(&self, storage: &Storage, sealed: Option<&Location>) {
        let Some(text) = self.text(storage, sealed.unwrap_or(&self.output)) else { return };
        let folder = self.path.parent().unwrap_or(&self.path);
        if let Err(error) = fs::create_dir_all(folder).and_then(|()| fs::write(&self.path, text)) {
            tracing::info!(%error, "cannot note that {} is current", self.output);
        }
        if rand::random_ratio(1, SWEEP_ODDS) {
            remove_expired(folder);
        }
    }

    fn text(&self, storage: &Storage, location: &Location) -> Option<String> {
        let mut locations = vec![location.clone()];
        if self.is_folder {
            locations.push(location.as_path().join("_SUCCESS").into());
        }
        let mut files = Vec::new();
        for file in storage.list(&locations, &ListOptions::default()).ok()? {
            let name = file.location.as_path().file_name().filter(|_| self.is_folder);
            files.push((name.map(ToOwned::to_owned), file.size?, file.version));
        }
        Some(format!("{:032x}\n", hash(&(self.identity, files))))
    }
}

fn remove_expired(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let written = entry.metadata().and_then(|metadata| metadata.modified());
        if written.is_ok_and(|time| time.elapsed().unwrap_or_default() > KEEP_FOR) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
