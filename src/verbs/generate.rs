//! `generate`: man pages and completions for packages, from the same definition as `--help`.

use std::{path::PathBuf, process::ExitCode};

use bstr::ByteSlice;
use clap::{Args, Command};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;
use plimsoll_common::Result;

use crate::side_file::{Kind, SideFile};

#[derive(Args)]
pub struct GenerateArgs {
    /// The folder that gets man/ and completions/
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

const MAN_PAGE: Kind = Kind {
    name: "one of Plimsoll's man pages",
    recognises: |head| head.contains_str("\n.TH plimsoll"),
};
const COMPLETIONS: Kind = Kind { name: "Plimsoll's completions", recognises: is_completions };

fn is_completions(head: &[u8]) -> bool {
    head.starts_with(b"_plimsoll()")
        || head.starts_with(b"#compdef plimsoll")
        || head.contains_str("function __fish_plimsoll_")
}

pub fn run(args: GenerateArgs, definition: Command) -> Result<ExitCode> {
    let mut files = Vec::new();
    let mut command = definition.clone().disable_help_subcommand(true);
    command.build();
    let mut verbs = vec![&command];
    while let Some(verb) = verbs.pop() {
        verbs.extend(verb.get_subcommands().filter(|inner| !inner.is_hide_set()));
        let (page, mut text) = (Man::new(verb.clone()), Vec::new());
        page.render(&mut text)?;
        files.push((args.folder.join("man").join(page.get_filename()), &MAN_PAGE, text));
    }
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut definition.clone(), "plimsoll", &mut text);
        let path = args.folder.join("completions").join(shell.file_name("plimsoll"));
        files.push((path, &COMPLETIONS, text));
    }

    // All are checked before the first is written.
    let mut checked = Vec::new();
    for (path, kind, text) in &files {
        checked.push((SideFile::new("generate", path, kind)?, text));
    }
    for (file, text) in checked {
        file.write(text)?;
    }
    Ok(ExitCode::SUCCESS)
}
