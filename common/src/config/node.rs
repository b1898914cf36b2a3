//! The settings that may differ from node to node, and what they come to on one of them.

use std::path::PathBuf;

use super::{
    Config, Document, Entry, marks,
    values::{parse_address, parse_cores, parse_factor, parse_memory, parse_positive_size},
};
use crate::{
    Error, Result,
    size::{MIB, Size, parse_size},
    status::Marks,
};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSettings {
    pub buf: Marks,
    pub shm: Marks,
    /// The most that `shm` may borrow. It is nothing if the user has moved its marks.
    pub max_loan_bytes: u64,
    pub buffer_bytes: u64,
    pub tight_buffer_bytes: u64,
    pub sort_bytes: u64,
    pub tmpdir: Option<PathBuf>,
    /// `host:port`, where the file names an address. Otherwise the port is on loopback.
    pub task_bind: Option<String>,
    pub status_bind: Option<String>,
}

/// What stands in for `--cores` and `--memory` where those are not given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeLimits {
    pub cores: Option<u32>,
    pub memory: Option<u64>,
}

pub(super) const KEYS: [&str; 20] = [
    "cores",
    "memory",
    "mr_task_bind",
    "mr_status_bind",
    "mr_task_tmpdir",
    "mr_shm_low",
    "mr_shm_high",
    "mr_shm_max",
    "mr_shm_low_factor",
    "mr_shm_high_factor",
    "mr_shm_max_factor",
    "mr_buf_low",
    "mr_buf_high",
    "mr_buf_max",
    "mr_buf_low_factor",
    "mr_buf_high_factor",
    "mr_buf_max_factor",
    "mr_buffer_size",
    "mr_buffer_size_tight",
    "mr_sort_size",
];

/// The keys that hold for one node, the weakest first.
pub(super) struct Layers<'a> {
    pub config: &'a Config,
    pub layers: Vec<&'a [Entry]>,
}

/// A size, and the line that set it.
type SetSize<'a> = Option<(u64, &'a Entry)>;

impl<'a> Layers<'a> {
    /// Checks all that does not depend on the node's RAM.
    pub fn check(&self) -> Result<()> {
        for entry in self.layers.iter().copied().flatten().filter(|entry| super::is_set(entry)) {
            let parsed = match entry.key.as_str() {
                "cores" => self.value(entry, parse_cores).map(drop),
                "memory" => self.value(entry, parse_memory).map(drop),
                "mr_task_tmpdir" => self.value(entry, parse_folder).map(drop),
                "mr_task_bind" | "mr_status_bind" => {
                    self.value(entry, |text| parse_address(text, 0)).map(drop)
                }
                "mr_buf_max" | "mr_buffer_size" | "mr_buffer_size_tight" | "mr_sort_size" => {
                    self.value(entry, parse_positive_size).map(drop)
                }
                key if !KEYS.contains(&key) => Ok(()),
                key if key.ends_with("_factor") => self.value(entry, parse_factor).map(drop),
                _ => self.value(entry, parse_size).map(drop),
            };
            parsed?;
        }
        Ok(())
    }

    pub fn limits(&self) -> NodeLimits {
        // Every value was checked when the file was read.
        NodeLimits {
            cores: self.get("cores", parse_cores).unwrap_or_default(),
            memory: self.get("memory", parse_memory).unwrap_or_default(),
        }
    }

    pub fn settings(&self, ram_bytes: u64) -> Result<NodeSettings> {
        let (buf, buf_entry) = self.marks("buf", ram_bytes)?;
        let (shm, shm_entry) = self.marks("shm", ram_bytes / 8)?;
        if let Some(entry) = if buf.max >= shm.max { buf_entry.or(shm_entry) } else { shm_entry }
            && buf.max.saturating_add(shm.max) > ram_bytes
        {
            let message = format!(
                "the maxima of buf, {}, and of shm, {}, together pass the node's RAM, {}; \
                 lower one of them",
                in_bytes(buf.max),
                in_bytes(shm.max),
                in_bytes(ram_bytes)
            );
            return Err(self.document().error(entry, message));
        }

        let (tight, full) = (self.size("mr_buffer_size_tight")?, self.size("mr_buffer_size")?);
        self.check_order(&[tight, full])?;
        let (tight, full) = (tight.map(|set| set.0), full.map(|set| set.0));
        let buffer_bytes = full.unwrap_or(tight.unwrap_or(0).max(64 * MIB));
        let bind = |key, port| self.get(key, |text| parse_address(text, port));
        let outside_pools = ram_bytes.saturating_sub(buf.max.saturating_add(shm.max));
        let is_default = shm == marks::complete([None; 3], ram_bytes / 8);
        Ok(NodeSettings {
            buf,
            shm,
            max_loan_bytes: if is_default { outside_pools } else { 0 },
            buffer_bytes,
            tight_buffer_bytes: tight.unwrap_or(buffer_bytes.min(16 * MIB)),
            sort_bytes: self.get("mr_sort_size", parse_size)?.unwrap_or(128 * MIB),
            tmpdir: self.get("mr_task_tmpdir", parse_folder)?,
            task_bind: bind("mr_task_bind", self.config.task_port)?,
            status_bind: bind("mr_status_bind", self.config.status_port)?,
        })
    }

    /// A pool's marks, and the line that decided its maximum.
    fn marks(&self, pool: &str, base_bytes: u64) -> Result<(Marks, Option<&'a Entry>)> {
        let mark = |name| self.mark(&format!("mr_{pool}_{name}"), base_bytes);
        let set = [mark("low")?, mark("high")?, mark("max")?];
        self.check_order(&set)?;
        let marks = marks::complete(set.map(|set| set.map(|(bytes, _)| bytes)), base_bytes);
        Ok((marks, set.into_iter().flatten().last().map(|(_, entry)| entry)))
    }

    /// Within a layer the absolute key beats the factor; a later layer beats both.
    fn mark(&self, key: &str, base_bytes: u64) -> Result<SetSize<'a>> {
        for layer in self.layers.iter().rev() {
            if let Some(entry) = super::find(layer, key) {
                return Ok(Some((self.value(entry, parse_size)?, entry)));
            }
            if let Some(entry) = super::find(layer, &format!("{key}_factor")) {
                let factor = self.value(entry, parse_factor)?;
                return Ok(Some(((base_bytes as f64 * factor) as u64, entry)));
            }
        }
        Ok(None)
    }

    fn check_order(&self, ascending: &[SetSize<'_>]) -> Result<()> {
        let set: Vec<_> = ascending.iter().flatten().collect();
        let Some([(lower, lower_entry), (upper, upper_entry)]) =
            set.windows(2).map(|pair| [pair[0], pair[1]]).find(|[lower, upper]| lower.0 > upper.0)
        else {
            return Ok(());
        };
        let message = format!(
            "{} is above {} on line {}, {}; lower the one or raise the other",
            in_bytes(*lower),
            upper_entry.key,
            self.document().line(upper_entry),
            in_bytes(*upper)
        );
        Err(self.document().error(lower_entry, message))
    }

    fn size(&self, key: &str) -> Result<SetSize<'a>> {
        Ok(self.get(key, parse_size)?.zip(self.entry(key)))
    }

    fn get<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.entry(key).map(|entry| self.value(entry, parse)).transpose()
    }

    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.layers.iter().rev().find_map(|layer| super::find(layer, key))
    }

    fn value<T>(&self, entry: &Entry, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        entry.value.text().and_then(parse).map_err(|error| self.document().error(entry, error))
    }

    fn document(&self) -> &'a Document {
        &self.config.document
    }
}

fn parse_folder(text: &str) -> Result<PathBuf> {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        _ if text.is_empty() => Err(Error::usage("expected a folder, such as /scratch/plimsoll")),
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(text.into()),
    }
}

fn in_bytes(bytes: u64) -> String {
    format!("{bytes} bytes ({})", Size(bytes))
}
