//! Tells the user of the records that a job has set aside.

use bstr::ByteSlice;
use plimsoll_common::{
    Result,
    ids::outer_name,
    pipeline::Pipeline,
    summary::{JobSummary, Position, Reject},
};
use plimsoll_planner::Job;
use serde_json::Value;

use crate::{
    args::JobArgs,
    side_file::{Kind, SideFile},
    terminal::{self, count},
};

const KIND: Kind = Kind { name: "a list of rejects", recognises };

fn recognises(head: &[u8]) -> bool {
    let first = head.lines().next().unwrap_or_default();
    first.starts_with(b"{\"file\":")
        && first.contains_str(",\"cause\":")
        && first.contains_str(",\"record\":")
}

/// The file of `--rejects`, once it is known to be safe.
pub struct RejectsFile<'a>(SideFile<'a>);

impl<'a> RejectsFile<'a> {
    pub fn claim(pipeline: &Pipeline, args: &'a JobArgs) -> Result<Option<Self>> {
        // A replay sees one task's share of the rejects, which must not replace the job's list.
        let Some(path) = args.rejects.as_ref().filter(|_| args.replay.is_none()) else {
            return Ok(None);
        };
        let file = SideFile::new("--rejects", path, &KIND)?;
        file.check_apart_from(pipeline)?;
        Ok(Some(Self(file)))
    }

    pub fn check_not_read_by(&self, job: &Job) -> Result<()> {
        self.0.check_not_read_by(job)
    }
}

/// Says how many records were set aside, and lists them in `file`.
pub fn announce(summary: &JobSummary, file: Option<RejectsFile<'_>>) -> Result<()> {
    let total: usize = summary.steps.iter().map(|step| step.counters.rejects.len()).sum();
    if total > 0 {
        let hint = if file.is_some() { "" } else { "; --rejects FILE lists them" };
        let records = count(total as u64, "bad record");
        terminal::say(format_args!("plimsoll: set aside {records}{hint}"));
    }
    let Some(RejectsFile(file)) = file else { return Ok(()) };
    let mut text = String::new();
    for step in &summary.steps {
        let mut rejects: Vec<_> = step.counters.rejects.iter().collect();
        rejects.sort();
        for reject in rejects {
            text += &json_line(reject, outer_name(&step.name));
        }
    }
    file.write(text.as_bytes())
}

fn json_line(reject: &Reject, step: &str) -> String {
    let mut fields = vec![("file", Value::from(&*reject.file))];
    match reject.position {
        Position::Line(line) => fields.push(("line", line.into())),
        Position::Byte(byte) => fields.push(("byte", byte.into())),
        Position::Unknown => {}
    }
    if !step.is_empty() {
        fields.push(("step", step.into()));
    }
    fields.push(("cause", reject.cause.as_str().into()));
    fields.push(("record", reject.record.to_str_lossy().into()));
    let fields: Vec<_> = fields.iter().map(|(name, value)| format!("\"{name}\":{value}")).collect();
    format!("{{{}}}\n", fields.join(","))
}
