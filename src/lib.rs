//! A MapReduce engine that stays inside its memory.
//!
//! A [`Verb`] turns its settings into steps. [`pipeline`] checks those and joins them into a
//! [`Pipeline`], as reading a [`JobFile`] does. A [`Job`] runs that, on this machine or on task
//! servers. The `plimsoll` command is these calls, with flags before them and messages after.
//!
//! This job counts words, and then sorts them by their counts:
//!
//! ```
//! use plimsoll::{Job, JobOptions, Place, Server, ServerOptions, Verb, steps::{Count, Sort}};
//!
//! # fn main() -> plimsoll::Result<()> {
//! plimsoll::init();
//! let folder = tempfile::tempdir()?;
//! # // SAFETY: no other thread runs yet.
//! # unsafe { std::env::set_var("XDG_STATE_HOME", folder.path()) };
//! let (text, ranking) = (folder.path().join("text"), folder.path().join("ranking"));
//! std::fs::write(&text, "tide ebb tide\nflood tide ebb\n")?;
//!
//! let count = Count { inputs: vec![text.into()], words: true, ..Count::default() };
//! let sort = Sort {
//!     keys: vec!["2,2nr".into()],
//!     output: vec![ranking.clone().into()],
//!     ..Sort::default()
//! };
//! let mut steps = count.steps(&Place::named("counts", &[]))?;
//! steps.extend(sort.steps(&Place::named("ranking", &["counts"]))?);
//!
//! let server = Server::start(ServerOptions::default())?;
//! let job = Job::prepare(&plimsoll::pipeline(steps)?, JobOptions::default(), server)?;
//! job.run(&mut |_progress| {})?;
//! assert_eq!(std::fs::read_to_string(ranking)?, "tide\t3\nebb\t2\nflood\t1\n");
//! # Ok(())
//! # }
//! ```

pub mod args;
mod job_file;
pub mod steps;

// The command line, which nothing above depends on.
mod execute;
mod launch;
mod pid_file;
mod rejects;
mod report;
mod saved_pipes;
mod side_file;
mod signals;
mod slurm;
mod summary_file;
mod terminal;
mod verbs;
mod watching;

pub use job_file::JobFile;
pub use plimsoll_common::{
    Error, ErrorKind, Result,
    pipeline::{Pipeline, Step, StepError},
    summary::{JobSummary, Progress},
};
pub use plimsoll_planner::{Job, JobOptions, SavedWorkUse};
pub use plimsoll_taskserver::{Server, ServerOptions};
pub use steps::{Place, Verb, pipeline};
pub use verbs::command_line;

/// Call this first in `main`. Plimsoll starts its own executable again to watch over users'
/// programs, and in such a process this call does that work and never returns.
pub fn init() {
    if plimsoll_worker::is_guard() {
        plimsoll_worker::guard_main();
    }
}
