//! A MapReduce engine that stays inside its memory.
//!
//! # Jobs as closures
//!
//! A [`Session`] reads [`Dataset`]s, calls make others from those, and a sink runs the job:
//!
//! ```
//! # fn main() -> plimsoll::Result<()> {
//! plimsoll::init();
//! let session = plimsoll::Session::new(Default::default())?;
//! let lines = session.from_items(["tide ebb tide".to_owned(), "ebb tide".to_owned()]);
//! let words = lines.flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>());
//! assert_eq!(words.count_each().collect()?, [("ebb".into(), 2), ("tide".into(), 3)]);
//! # Ok(())
//! # }
//! ```
//!
//! # Jobs as the command line's verbs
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

#[doc(hidden)]
pub mod api;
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

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use api::{
    Counter, Dataset, Folder, Group, Key, Record, Records, Session, SessionOptions, counter,
};
pub use job_file::JobFile;
pub use plimsoll_common::{
    Error, ErrorKind, Result,
    pipeline::{Pipeline, Step, StepError},
    step::Compression,
    summary::{JobSummary, Position, Progress, Reject},
};
pub use plimsoll_planner::{Job, JobOptions, SavedWorkUse};
pub use plimsoll_taskserver::{Server, ServerOptions};
pub use steps::{Place, Verb, pipeline};
pub use verbs::command_line;

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`. Plimsoll starts its own executable again: to run closures, to watch
/// over other processes, and as a server under Slurm. In such a process this call does that work and
/// never returns.
pub fn init() {
    if plimsoll_worker::is_guard() {
        plimsoll_worker::guard_main();
    }
    if api::is_worker() {
        api::worker_main();
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == slurm::NODE_VERB) {
        std::process::exit(i32::from(command_line() != std::process::ExitCode::SUCCESS));
    }
    IS_INITIALIZED.store(true, Relaxed);
}

fn is_initialized() -> bool {
    IS_INITIALIZED.load(Relaxed)
}

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
