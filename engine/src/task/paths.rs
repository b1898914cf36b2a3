//! Notes which of a step's JSON paths occur in a task's records.
//!
//! It looks at records only until each path has occurred, which is usually in the first one.

use std::collections::BTreeSet;

use plimsoll_common::{
    Result,
    json::{JsonPath, MAX_LISTED_FIELDS, PathsSeen, Segment},
    step::StepSpec,
};
use plimsoll_format::{
    json::{Kind, Scanner, Value},
    text::excerpt,
};

use crate::batch::Batch;

/// The fields of so many records are listed.
const LISTED_RECORDS: usize = 100;
const LISTED_LEVELS: usize = 3;

pub struct PathWatch {
    paths: Vec<JsonPath>,
    /// Looks for the whole record, and then for `paths`.
    scanner: Scanner,
    /// The numbers of the paths that have not occurred.
    missing: Vec<usize>,
    fields: BTreeSet<String>,
    records: usize,
}

impl PathWatch {
    pub fn new(spec: &StepSpec) -> Self {
        let paths = spec.json_paths();
        let scanner = Scanner::new([&JsonPath::default()].into_iter().chain(&paths));
        let missing = (0..paths.len()).collect();
        Self { paths, scanner, missing, fields: BTreeSet::new(), records: 0 }
    }

    pub fn see(&mut self, batch: &Batch<'_>) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        batch.for_each(|record| {
            // Whoever keys a record that is not JSON reports it.
            if self.missing.is_empty() || self.scanner.scan(record).is_err() {
                return Ok(());
            }
            self.missing.retain(|path| self.scanner.find(record, path + 1).is_none());
            self.records += 1;
            if self.records <= LISTED_RECORDS && !self.missing.is_empty() {
                list_fields(self.scanner.get(record, 0), &mut self.fields);
            }
            Ok(())
        })
    }

    pub fn finish(self) -> PathsSeen {
        if self.records == 0 {
            return PathsSeen::default();
        }
        let missing = self.missing.iter().map(|&path| self.paths[path].clone()).collect();
        PathsSeen { has_records: true, missing, fields: self.fields }
    }
}

/// Level by level, so that one large member does not crowd out the others.
fn list_fields(record: Value<'_>, fields: &mut BTreeSet<String>) {
    let mut level = vec![(String::new(), record)];
    for _ in 0..LISTED_LEVELS {
        for (prefix, value) in std::mem::take(&mut level) {
            let mut items = value.items();
            while let Some(item) = items.next() {
                if fields.len() == MAX_LISTED_FIELDS || level.len() == MAX_LISTED_FIELDS {
                    return;
                }
                let (name, inner) = match value.kind() {
                    Kind::Object => {
                        (excerpt(item.decoded(&mut Vec::new())).to_string(), items.next())
                    }
                    _ => ("0".to_owned(), Some(item)),
                };
                let path = format!("{prefix}{}", Segment::new(name));
                level.extend(inner.map(|inner| (format!("{path}."), inner)));
                fields.insert(path);
                if value.kind() == Kind::Array {
                    break;
                }
            }
        }
    }
}
