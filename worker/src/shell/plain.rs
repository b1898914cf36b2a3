//! Commands that a shell would only cut into words and execute. Starting it costs a millisecond
//! for each task, which is much of a small job.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

/// What bash runs by itself, even where a program has the same name.
const BUILT_IN: &str = ". : alias bg bind break builtin caller case cd command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait while";

/// The program and its arguments, if nothing in `text` means more than that to a shell.
pub(crate) fn words(text: &OsStr) -> Option<(&OsStr, Vec<OsString>)> {
    let text = text.as_bytes();
    if !text.iter().all(|byte| byte.is_ascii_alphanumeric() || b" _./,:+-=".contains(byte)) {
        return None;
    }
    let mut words =
        text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).map(OsStr::from_bytes);
    let program = words.next()?;
    let is_assignment = program.as_bytes().contains(&b'=');
    if is_assignment || BUILT_IN.split(' ').any(|name| program == name) {
        return None;
    }
    Some((program, words.map(OsString::from).collect()))
}

/// Whether a variable of this name can change what bash makes of any command.
pub(crate) fn steers_bash(variable: &OsStr) -> bool {
    let name = variable.as_bytes();
    name.starts_with(b"BASH") || matches!(name, b"SHELLOPTS" | b"EXECIGNORE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_without_any_shell_syntax_are_plain() {
        let (program, arguments) = words(" ./map.py  -k2,2 --by=id ".as_ref()).unwrap();
        assert_eq!(program, "./map.py");
        assert_eq!(arguments, ["-k2,2", "--by=id"]);
        for text in [
            "",
            " ",
            "A=1 cat",
            "echo -e a",
            "time cat",
            "cat *",
            "cat ~",
            "cat 'a'",
            "cat $A",
            "cat\ncat",
            "cat #",
            "cat|cat",
        ] {
            assert_eq!(words(text.as_ref()), None, "{text}");
        }
    }
}
