//! What `-mapper`, `-combiner` and `-reducer` name: a Java class, or a command without a shell.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use plimsoll_common::{
    Error, Result,
    step::{Command, ShippedFile},
};

use super::classes::{BuiltIn, Classes};

#[derive(PartialEq)]
pub enum Stage {
    Class(BuiltIn),
    Program(Command),
}

impl Stage {
    pub fn read(
        text: Option<&OsStr>,
        classes: &Classes<BuiltIn>,
        files: &[ShippedFile],
    ) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::Class(BuiltIn::Identity)) };
        let mut words = split_arguments(text);
        let Some(program) = words.first_mut() else {
            return Err(Error::usage("a command is empty"));
        };
        let place = std::path::absolute(&program)?;
        let is_program = |file: &&ShippedFile| {
            std::path::absolute(file.path.as_path()).is_ok_and(|path| path == place)
        };
        let by_name = files.iter().find(|file| file.name == *program);
        if let Some(file) = by_name.or_else(|| files.iter().find(is_program)) {
            program.clone_from(&file.name);
        } else if let Some(class) = text.to_str().filter(|text| is_class_name(text))
            && !Path::new(text).exists()
        {
            return classes.find(class).map(Self::Class);
        }
        Ok(Self::Program(Command::Arguments(words)))
    }

    pub fn program(&self) -> Option<Command> {
        match self {
            Self::Program(command) => Some(command.clone()),
            Self::Class(_) => None,
        }
    }
}

/// `some.package.Name`, but not a script such as `sum.R`.
fn is_class_name(text: &str) -> bool {
    let is_name = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
    };
    let class = text.rsplit_once('.').map_or("", |(_, class)| class);
    text.split('.').all(is_name) && class.len() > 1 && class.starts_with(char::is_uppercase)
}

/// Cuts at spaces. Quotes hold spaces, each quote also ends an argument, and empty ones vanish.
fn split_arguments(command: &OsStr) -> Vec<OsString> {
    let mut quote = None;
    let ends_argument = |&byte: &u8| {
        match quote {
            Some(open) if byte == open => quote = None,
            None if matches!(byte, b'\'' | b'"') => quote = Some(byte),
            _ => return quote.is_none() && byte == b' ',
        }
        true
    };
    let arguments = command.as_bytes().split(ends_argument).filter(|text| !text.is_empty());
    arguments.map(|text| OsStr::from_bytes(text).into()).collect()
}
