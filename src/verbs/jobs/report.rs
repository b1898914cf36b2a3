//! `report`: the page that `--report` writes, made afterwards from a job's record.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use clap::Args;
use plimsoll_common::{Error, Result};
use plimsoll_taskserver::probe::node_name;

use super::Where;
use crate::{report, side_file::SideFile, terminal};

#[derive(Args)]
pub struct ReportArgs {
    /// The job's id, the start of that, or its name
    job: String,

    /// Write the page here [default: standard output]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,

    #[command(flatten)]
    place: Where,
}

pub fn run(args: ReportArgs) -> Result<ExitCode> {
    let page = report::page(&args.place.record_of(&args.job)?.account(&node_name())?);
    match args.output.as_deref().filter(|path| path.as_os_str() != "-") {
        Some(path) => SideFile::new("-o", path, &report::KIND)?.write(page.as_bytes())?,
        None if args.output.is_none() && io::stdout().is_terminal() => {
            return Err(Error::usage("the report is a web page; name a file for it with -o"));
        }
        None => drop(terminal::print(page)?),
    }
    Ok(ExitCode::SUCCESS)
}
