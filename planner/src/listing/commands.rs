//! The files that a command names.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
};

use plimsoll_common::step::Command;
use xxhash_rust::xxh3::xxh3_128;

/// A file with one of these endings is code, even if it is not executable.
const SCRIPT_EXTENSIONS: [&str; 16] = [
    "awk", "bash", "jar", "jl", "jq", "js", "lua", "mjs", "php", "pl", "py", "r", "rb", "sed",
    "sh", "ts",
];
/// A larger program is known by its size and time.
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// Whatever in a command could be a path.
fn words(command: &Command) -> Vec<&Path> {
    let texts = match command {
        Command::Shell(text) => std::slice::from_ref(text),
        Command::Arguments(arguments) => arguments,
    };
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`;|&<>()=,:".contains(byte);
    let words = texts.iter().flat_map(|text| text.as_bytes().split(is_break));
    words.filter(|word| !word.is_empty()).map(|word| Path::new(OsStr::from_bytes(word))).collect()
}

/// Whether a command mentions the shipped file or folder `name`.
pub(super) fn names(command: &Command, name: &OsStr) -> bool {
    words(command).iter().any(|word| word.iter().any(|part| part == name))
}

/// The programs and scripts that a command names by a path, each with a hash of its content.
/// Other files are left out, as the command may be the one that writes them.
pub(super) fn scripts(command: &Command) -> Vec<(String, u128)> {
    let hashed = |path: &Path| Some((path.display().to_string(), hash_if_script(path)?));
    words(command).into_iter().filter_map(hashed).collect()
}

fn hash_if_script(path: &Path) -> Option<u128> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_executable = metadata.permissions().mode() & 0o111 != 0;
    let is_script = SCRIPT_EXTENSIONS.contains(&extension.as_str());
    // Some file systems call every file executable.
    let is_program = is_executable && extension.is_empty();
    if !is_script && !is_program {
        return None;
    }
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(crate::identity::hash(&(metadata.len(), metadata.modified().ok()?)));
    }
    fs::read(path).ok().map(|content| xxh3_128(&content))
}
