//! Runs a user's program as Hadoop does: with its task's facts, and with CR ending a line too.

use std::{
    ffi::{OsStr, OsString},
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use plimsoll_common::{
    Result,
    hadoop::HadoopSpec,
    input::{Cleaning, Piece},
    step::Command,
};
use plimsoll_engine::context::TaskContext;
use plimsoll_format::input::{Block, LineReader};
use plimsoll_worker::{Trail, is_secret};

/// The group of counters that tell of results which match Hadoop's, but may surprise.
pub(super) const WARNINGS: &str = "Warnings";

pub(super) enum Role<'a> {
    Mapper(&'a Piece, &'a Trail<'a>),
    Combiner,
    Reducer,
}

pub(super) struct Run<'a> {
    pub task: &'a TaskContext<'a>,
    pub spec: &'a HadoopSpec,
    pub role: Role<'a>,
    /// The number of the split, or of the partition.
    pub number: u32,
}

impl Run<'_> {
    pub fn pipe(
        &self,
        command: &Command,
        feed: impl FnOnce(&mut dyn Write) -> Result<()>,
        mut take: impl FnMut(Block<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        let task = self.task;
        let drain = |output: &mut dyn Read| {
            let (bytes, limit) = (task.sizes.io_bytes, task.step.spec.input.max_record_bytes);
            let mut lines =
                LineReader::with_cleaning(output, &task.budget, bytes, limit, Cleaning::Hadoop)?;
            while let Some(block) = lines.next_block()? {
                warn_of_lone_cr(task, &block)?;
                take(block)?;
            }
            Ok(())
        };
        let env = [self.own_variables(), self.facts()].concat();
        match self.role {
            Role::Mapper(_, trail) => task.run_mapper(command, trail, &env, feed, drain),
            Role::Combiner => task.run_program(command, "combiner", &env, feed, drain),
            Role::Reducer => task.run_program(command, "reducer", &env, feed, drain),
        }
    }

    /// The variables that the job sets for this side alone.
    fn own_variables(&self) -> Vec<(OsString, OsString)> {
        let is_reducer = matches!(self.role, Role::Reducer);
        let variables = if is_reducer { &self.spec.reduce_env } else { &self.spec.map_env };
        variables.iter().map(|(name, value)| (name.clone(), expand(value.as_bytes()))).collect()
    }

    /// Each fact has its present name and its old one.
    fn facts(&self) -> Vec<(OsString, OsString)> {
        let is_map = !matches!(self.role, Role::Reducer);
        let job = format!("{}_0001", self.task.step.job.0 >> 24);
        let task = format!("{job}_{}_{:06}", if is_map { 'm' } else { 'r' }, self.number);
        let attempt = format!("attempt_{task}_{}", self.task.attempt.0);
        let mut facts: Vec<(_, _, OsString)> = vec![
            ("mapreduce_job_id", "mapred_job_id", format!("job_{job}").into()),
            ("mapreduce_task_id", "mapred_tip_id", format!("task_{task}").into()),
            ("mapreduce_task_attempt_id", "mapred_task_id", attempt.into()),
            ("mapreduce_task_ismap", "mapred_task_is_map", is_map.to_string().into()),
            ("mapreduce_task_partition", "mapred_task_partition", self.number.to_string().into()),
        ];
        if let Role::Mapper(piece, _) = self.role {
            facts.extend([
                ("mapreduce_map_input_file", "map_input_file", self.uri(piece)),
                ("mapreduce_map_input_start", "map_input_start", piece.offset.to_string().into()),
                ("mapreduce_map_input_length", "map_input_length", piece.length.to_string().into()),
            ]);
        }
        let under_both = |(new, old, value): (&str, &str, OsString)| {
            [(new.into(), value.clone()), (old.into(), value)]
        };
        facts.into_iter().flat_map(under_both).collect()
    }

    fn uri(&self, piece: &Piece) -> OsString {
        let location = &piece.source.location().0;
        let path = match location.as_bytes().strip_prefix(b"file:") {
            Some(path @ [b'/', ..]) => OsStr::from_bytes(path),
            _ if location.as_bytes().contains_str("://") => return location.clone(),
            _ => location,
        };
        let path: PathBuf = Path::new(&self.spec.folder).join(path).components().collect();
        [OsString::from("file:"), path.into()].into_iter().collect()
    }
}

/// Replaces each `$NAME` with this node's variable, or with nothing if it has none.
fn expand(value: &[u8]) -> OsString {
    let mut parts = value.split_str("$");
    let mut expanded = OsStr::from_bytes(parts.next().unwrap_or_default()).to_owned();
    for part in parts {
        let length = part.iter().take_while(|&&b| b.is_ascii_alphanumeric() || b == b'_').count();
        let name = OsStr::from_bytes(&part[..length]);
        if name.is_empty() {
            expanded.push("$");
        } else if !is_secret(name) {
            expanded.push(std::env::var_os(name).unwrap_or_default());
        }
        expanded.push(OsStr::from_bytes(&part[length..]));
    }
    expanded
}

pub(super) fn warn_of_lone_cr(task: &TaskContext<'_>, block: &Block<'_>) -> Result<()> {
    match block.lone_crs() {
        0 => Ok(()),
        count => task.watch.count(WARNINGS, "lines ended by a lone CR, as in Hadoop", count as i64),
    }
}
