//! The files that a command names.

use std::{
    collections::BTreeSet,
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use plimsoll_common::step::{Command, StepSpec};
use xxhash_rust::xxh3::xxh3_128;

/// A file with one of these endings is code, even if it is not executable.
const SCRIPT_EXTENSIONS: [&str; 16] = [
    "awk", "bash", "jar", "jl", "jq", "js", "lua", "mjs", "php", "pl", "py", "r", "rb", "sed",
    "sh", "ts",
];
/// How scripts and compiled programs start.
const PROGRAM_MAGIC: [&[u8]; 2] = [b"#!", b"\x7fELF"];
/// A larger program is known by its size and time.
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// Whatever in a command could be a path. Most of it is none, which does no harm.
fn words(command: &Command) -> BTreeSet<PathBuf> {
    let texts = match command {
        Command::Shell(text) => std::slice::from_ref(text),
        Command::Arguments(arguments) => arguments,
    };
    let is_quote = |byte: &u8| b"\"'".contains(byte);
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`;|&<>()=,:".contains(byte);
    let mut words = Vec::new();
    for text in texts.iter().map(|text| text.as_bytes()) {
        words.extend(text.split(is_break).chain(text.split(is_quote)).map(<[u8]>::to_vec));
        words.extend(shlex::bytes::Shlex::new(text));
    }
    words.into_iter().map(|word| OsString::from_vec(word).into()).collect()
}

/// The names of all files and folders that the commands may mention.
pub(super) fn names(commands: &[&Command]) -> BTreeSet<OsString> {
    let mut names = BTreeSet::new();
    for word in commands.iter().flat_map(|command| words(command)) {
        names.extend(word.iter().map(OsStr::to_owned));
    }
    names
}

/// The programs and scripts that a command names by a path, each with a hash of its content.
/// Other files are left out, as the command may be the one that writes them.
pub(super) fn scripts(command: &Command, spec: &StepSpec) -> Vec<(String, u128)> {
    let hashed = |word: PathBuf| {
        // In single quotes, a dollar sign is part of the name.
        let expanded = hash_if_script(&expand(&word, &spec.programs.env));
        Some((word.display().to_string(), expanded.or_else(|| hash_if_script(&word))?))
    };
    words(command).into_iter().filter_map(hashed).collect()
}

/// Replaces a leading `~`, and each `$NAME` or `${NAME}`, as the shell will.
fn expand(path: &Path, given: &[(OsString, OsString)]) -> PathBuf {
    let value_of = |name: &[u8]| {
        let name = OsStr::from_bytes(name);
        let own = given.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone());
        own.or_else(|| env::var_os(name)).unwrap_or_default().into_vec()
    };
    let (mut expanded, text) = match path.as_os_str().as_bytes() {
        [b'~', rest @ ..] if rest.starts_with(b"/") => (value_of(b"HOME"), rest),
        text => (Vec::new(), text),
    };
    let mut pieces = text.split(|&byte| byte == b'$');
    expanded.extend_from_slice(pieces.next().unwrap_or_default());
    for piece in pieces {
        let braced = piece.strip_prefix(b"{");
        let piece = braced.unwrap_or(piece);
        let length =
            piece.iter().take_while(|&&it| it.is_ascii_alphanumeric() || it == b'_').count();
        let (name, rest) = piece.split_at(length);
        expanded.extend(value_of(name));
        expanded.extend_from_slice(braced.and(rest.strip_prefix(b"}")).unwrap_or(rest));
    }
    OsString::from_vec(expanded).into()
}

fn hash_if_script(path: &Path) -> Option<u128> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_executable = metadata.permissions().mode() & 0o111 != 0;
    let is_script = SCRIPT_EXTENSIONS.contains(&extension.as_str());
    // Some file systems call every file executable.
    let is_program = is_executable && extension.is_empty();
    if !is_script && !is_program && !starts_like_a_program(path) {
        return None;
    }
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(crate::identity::hash(&(metadata.len(), metadata.modified().ok()?)));
    }
    fs::read(path).ok().map(|content| xxh3_128(&content))
}

fn starts_like_a_program(path: &Path) -> bool {
    let mut start = [0; 4];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && PROGRAM_MAGIC.iter().any(|magic| start.starts_with(magic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_anywhere_in_a_path() {
        let given = [("HOME", "/h"), ("V", "2"), ("V_DIR", "bin")];
        let given = given.map(|(name, value)| (name.into(), value.into()));
        for (path, expected) in [
            ("~/$V_DIR/map.py", "/h/bin/map.py"),
            ("./${V}_DIR/map-$V.py", "./2_DIR/map-2.py"),
            ("a~/$NO_SUCH_VARIABLE$/b", "a~//b"),
        ] {
            assert_eq!(expand(Path::new(path), &given).as_os_str(), expected);
        }
    }
}
