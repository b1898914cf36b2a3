//! `generate`: man pages and completions for packages, from the same definition as `--help`.

use std::{fs, io, path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use plimsoll_common::{Context, Result};

#[derive(Args)]
pub struct GenerateArgs {
    /// The folder that gets man/ and completions/
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: GenerateArgs) -> Result<ExitCode> {
    let write = || -> io::Result<()> {
        let [man, completions] = ["man", "completions"].map(|name| args.folder.join(name));
        fs::create_dir_all(&man)?;
        fs::create_dir_all(&completions)?;
        let mut command = super::Verb::command();
        clap_mangen::generate_to(command.clone(), man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "plimsoll", &completions)?;
        }
        Ok(())
    };
    write().context(|| args.folder.display())?;
    Ok(ExitCode::SUCCESS)
}
