//! The text of a glob: comma lists, braces, and wildcards within one name.

use std::ffi::CString;

use nix::libc;
use plimsoll_common::{Error, Result};

const MAX_ALTERNATIVES: usize = 100_000;

/// Each byte that no backslash protects, with its position and the number of braces around it.
fn syntax(text: &[u8]) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut depth, mut escaped) = (0usize, false);
    text.iter().enumerate().filter_map(move |(at, &byte)| {
        if std::mem::take(&mut escaped) {
            return None;
        }
        escaped = byte == b'\\';
        depth = depth.saturating_sub(usize::from(byte == b'}'));
        let around = depth;
        depth += usize::from(byte == b'{');
        Some((at, byte, around))
    })
}

/// Cuts at the commas outside braces.
pub fn split_commas(text: &[u8]) -> Vec<&[u8]> {
    let commas = syntax(text).filter(|&(_, byte, depth)| byte == b',' && depth == 0);
    let mut start = 0;
    let ends = commas.map(|(at, ..)| at).chain([text.len()]);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

/// `a{b,c/d}` gives `ab` and `ac/d`.
pub fn expand_braces(text: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut pending, mut expanded) = (vec![text.to_vec()], Vec::new());
    while let Some(text) = pending.pop() {
        let Some((open, close)) = first_braces(&text) else {
            expanded.push(text);
            continue;
        };
        for choice in split_commas(&text[open + 1..close]) {
            pending.push([&text[..open], choice, &text[close + 1..]].concat());
        }
        if pending.len() + expanded.len() > MAX_ALTERNATIVES {
            return Err(Error::usage(format_args!(
                "the braces give more than {MAX_ALTERNATIVES} names"
            )));
        }
    }
    Ok(expanded)
}

fn first_braces(text: &[u8]) -> Option<(usize, usize)> {
    let mut outermost = syntax(text).filter(|&(.., depth)| depth == 0);
    let (open, ..) = outermost.find(|&(_, byte, _)| byte == b'{')?;
    let (close, ..) = outermost.find(|&(_, byte, _)| byte == b'}')?;
    Some((open, close))
}

pub fn has_wildcards(text: &[u8]) -> bool {
    text.iter().any(|byte| b"*?[\\".contains(byte))
}

/// Matches as the shell does. The C library's matcher takes patterns that are not UTF-8.
pub fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
    // SAFETY: both pointers are to strings that end in NUL and outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}
