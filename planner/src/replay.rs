//! Running one task of a job again, on this machine and to the terminal.

use std::{fmt, str::FromStr};

use plimsoll_common::{
    Error, Result,
    pipeline::Pipeline,
    step::{Mapper, Parts, Reducer, StepSpec, Target},
};

/// Written `map:3@8`, `part:0@8` or `STEP:map:3@8/65536`. The capacity, and the size of a stream's
/// chunks, pin the splits wherever the job first ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    /// Empty in a job of one step.
    pub step: String,
    pub subject: Subject,
    pub capacity: Option<u32>,
    pub chunk_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Map(u32),
    /// It reads the saved runs. What is missing of those is made again first.
    Part(u32),
}

impl Replay {
    pub fn check(&self, pipeline: &Pipeline) -> Result<()> {
        let found = pipeline.steps().find(|(_, step)| step.name == self.step);
        if let Some((_, step)) = found {
            if step.is_inner() || matches!(step.spec.mapper, Mapper::Keyed(_)) {
                return Err(Error::usage(format_args!(
                    "--replay {self}: dedup, shuf and join run no program, and cannot be replayed"
                )));
            }
            return Ok(());
        }
        let problem = match self.step.as_str() {
            "" => "name the step too, as in STEP:map:0".into(),
            name => format!("no step is named {name:?}"),
        };
        Err(Error::usage(format_args!("--replay {self}: {problem}")))
    }

    /// Cuts the job down to what the task ran. Its splits must have been planned before.
    pub fn narrow(&self, spec: &mut StepSpec) {
        spec.output.target = Target::Stdout;
        (spec.output.compression, spec.output.parts) = (None, Parts::All);
        if let Subject::Map(_) = self.subject {
            spec.shuffle.take_if(|shuffle| shuffle.combiner.is_none());
            spec.shuffle.iter_mut().for_each(|shuffle| shuffle.reducer = Reducer::Identity);
            spec.hadoop.iter_mut().for_each(|hadoop| hadoop.reduce_class = None);
        }
    }
}

impl FromStr for Replay {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (rest, chunk_bytes) = take_number(text, '/')?;
            let (task, capacity) = take_number(rest, '@')?;
            let (kind, number) = task.rsplit_once(':')?;
            let (step, kind) = kind.split_once(':').unwrap_or(("", kind));
            let subject = match (kind, number) {
                ("map", number) => Subject::Map(number.parse().ok()?),
                ("part", number) => Subject::Part(number.parse().ok()?),
                _ => return None,
            };
            Some(Self {
                step: step.into(),
                subject,
                capacity,
                chunk_bytes: chunk_bytes.map(u64::from),
            })
        };
        parse().ok_or_else(|| Error::usage(format_args!("--replay {text}: write map:N or part:N")))
    }
}

/// Takes `mark` and a positive number off the end, if the mark is there.
fn take_number(text: &str, mark: char) -> Option<(&str, Option<u32>)> {
    let Some((rest, digits)) = text.split_once(mark) else { return Some((text, None)) };
    Some((rest, Some(digits.parse().ok().filter(|&number| number > 0)?)))
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.step.is_empty() {
            write!(f, "{}:", self.step)?;
        }
        match self.subject {
            Subject::Map(number) => write!(f, "map:{number}")?,
            Subject::Part(number) => write!(f, "part:{number}")?,
        }
        self.capacity.map_or(Ok(()), |capacity| write!(f, "@{capacity}"))?;
        self.chunk_bytes.map_or(Ok(()), |bytes| write!(f, "/{bytes}"))
    }
}
