//! Users' programs: started, fed, measured, and ended together with all they started.
//!
//! ```text
//!  Plimsoll                                 guard (a small process, reused)
//!    calling thread   feed ---- stdin --->    program
//!    second thread    drain <-- stdout ---      its descendants
//!    supervisor       <-------- stderr ---
//!                     <-------- socket --->  request; reports; closed: kill them all
//! ```
//!
//! Each pipe has a thread, so no order of reads and writes can deadlock. The guard is a process
//! apart because it must act when Plimsoll no longer can: after a SIGKILL.

mod command;
mod executable;
mod guard;
mod hints;
mod launcher;
mod link;
mod memory_files;
mod pipes;
mod processes;
mod resident;
mod session;
mod shell;
mod status;
mod stderr;
mod stragglers;
mod supervisor;
mod trail;
mod watch;

use std::{ffi::OsString, path::Path};

use plimsoll_common::step::{Command, ProgramSettings};

pub use self::{
    command::describe,
    executable::{executable_for_children, executable_path, set_executable},
    guard::{guard_main, is_guard},
    launcher::{Launcher, is_secret},
    memory_files::MemoryFile,
    resident::{IdleWorker, Worker},
    trail::Trail,
    watch::Watch,
};

/// The most descriptors that running one program holds at once.
pub const DESCRIPTORS_PER_PROGRAM: usize = 7;

/// One run of a user's command.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub command: &'a Command,
    /// What messages call it: "mapper".
    pub role: &'a str,
    pub folder: &'a Path,
    /// Facts of the task. They are set after `settings.env`.
    pub env: &'a [(OsString, OsString)],
    pub settings: &'a ProgramSettings,
    /// Where standard error is appended, up to a cap. It is made when first needed.
    pub log: Option<&'a Path>,
    /// Whether standard error is also copied to Plimsoll's own.
    pub echo_stderr: bool,
    /// Where a mapper's input comes from.
    pub trail: Option<&'a Trail<'a>>,
}
