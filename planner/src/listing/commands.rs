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

/// Whether a command mentions the shipped file or folder `name`.
pub(super) fn names(command: &Command, name: &OsStr) -> bool {
    words(command).iter().any(|word| word.iter().any(|part| part == name))
}

/// The programs and scripts that a command names by a path, each with a hash of its content.
/// Other files are left out, as the command may be the one that writes them.
pub(super) fn scripts(command: &Command, spec: &StepSpec) -> Vec<(String, u128)> {
    let hashed =
        |word: PathBuf| Some((word.display().to_string(), hash_if_script(&expand(&word, spec))?));
    words(command).into_iter().filter_map(hashed).collect()
}

/// Replaces a leading `~`, `$NAME` or `${NAME}`, as the shell will.
fn expand(path: &Path, spec: &StepSpec) -> PathBuf {
    let mut parts = path.iter();
    let variable = match parts.next().and_then(OsStr::to_str) {
        Some("~") => Some("HOME"),
        Some(first) => first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])),
        None => None,
    };
    let value_of = |name: &str| {
        let given = spec.programs.env.iter().rfind(|(given, _)| given == name);
        given.map(|(_, value)| OsString::from(value)).or_else(|| env::var_os(name))
    };
    match variable.and_then(value_of) {
        Some(value) => std::iter::once(value.as_os_str()).chain(parts).collect(),
        None => path.to_owned(),
    }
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
