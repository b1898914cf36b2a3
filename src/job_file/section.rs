//! The lines of a job file that belong together: those at its top, or those of one step.

use std::fmt::Display;

use clap::Command;
use plimsoll_common::{
    Error, Result,
    config::{Document, Entry},
};

use super::setting::{self, Setting};

#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub document: &'a Document,
    pub entries: &'a [Entry],
    /// Empty at the top.
    pub step: &'a str,
}

impl<'a> Section<'a> {
    pub fn top(document: &'a Document) -> Self {
        Self { document, entries: document.entries(), step: "" }
    }

    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// The line that sets the flag `name`, in any spelling.
    pub fn entry_of_flag(&self, flags: &Command, name: &str) -> Option<&'a Entry> {
        let name_of = |entry: &Entry| setting::find(flags, &entry.key).and_then(setting::name_of);
        self.entries.iter().find(|entry| name_of(entry) == Some(name))
    }

    /// `FILE, line N: step NAME: KEY: message`.
    pub fn error(&self, entry: &Entry, message: impl Display) -> Error {
        let error = Error::usage(message).about(entry.key.escape_debug()).in_step(self.step);
        self.document.locate(entry, error)
    }

    /// The error for a key that is none of `flags` and none of `other_keys`.
    pub fn unknown(&self, entry: &Entry, flags: &[&Command], other_keys: &[&str]) -> Error {
        let flags = flags.iter().flat_map(|flags| flags.get_arguments());
        let known = flags.filter_map(setting::name_of).chain(other_keys.iter().copied());
        self.error(entry, entry.suggest(known))
    }

    /// What these lines say of `flags`. Other lines are passed over.
    pub fn settings(&self, flags: &Command) -> Result<Vec<Setting>> {
        let mut settings: Vec<Setting> = Vec::new();
        for entry in self.entries {
            let Some(flag) = setting::find(flags, &entry.key) else { continue };
            let new =
                Setting::read(flag, &entry.value).map_err(|error| self.error(entry, error))?;
            if settings.iter().any(|setting| setting.name == new.name) {
                return Err(self.error(entry, "is set already, in another spelling; keep only one"));
            }
            settings.push(new);
        }
        Ok(settings)
    }
}
