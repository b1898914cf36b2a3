//! Why a line is not JSON.

use plimsoll_common::{Error, json::MAX_DEPTH};

use crate::{input::Block, text::excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    at: u32,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    NoValue,
    NoName,
    NoColon,
    NoComma,
    TextAfterValue,
    OpenString,
    ControlCharacter,
    BadEscape,
    HalfSurrogate,
    NotUtf8,
    BadNumber,
    HugeNumber,
    TooDeep,
}

impl Problem {
    #[cold]
    pub fn at(self, at: usize) -> Fault {
        Fault { at: at.try_into().unwrap_or(u32::MAX), problem: self }
    }
}

impl Fault {
    /// What is wrong with `line`, without its place in a file.
    pub fn describe(self, line: &[u8]) -> String {
        let problem = match self.problem {
            Problem::TooDeep => {
                return format!("the JSON nests deeper than the limit of {MAX_DEPTH} levels");
            }
            Problem::NoValue => "expected a value",
            Problem::NoName => "expected a name in double quotes",
            Problem::NoColon => "expected a colon",
            Problem::NoComma => "expected a comma or a closing bracket",
            Problem::TextAfterValue => "text follows the value",
            Problem::OpenString => "a string is not closed",
            Problem::ControlCharacter => "a string holds a control character",
            Problem::BadEscape => "a string holds an unknown escape",
            Problem::HalfSurrogate => "a string holds half of a surrogate pair",
            Problem::NotUtf8 => "a string is not UTF-8",
            Problem::BadNumber => "a number is malformed",
            Problem::HugeNumber => "a number is out of range",
        };
        match line.get(self.at as usize..) {
            None | Some([]) => format!("not valid JSON: {problem} at the end of the line"),
            Some(rest) => {
                format!("not valid JSON: {problem} at byte {}, {:?}", self.at + 1, excerpt(rest))
            }
        }
    }

    /// The error for a `line` of `block`.
    #[cold]
    pub fn error(self, block: &Block<'_>, line: &[u8]) -> Error {
        // Any line of a long document may be the first to fail, as tasks run side by side.
        let text = line.trim_ascii();
        let is_fragment = matches!(text, [.., b',' | b'[' | b'{'] | [b']' | b'}', ..])
            || (text.starts_with(b"[") && block.is_top_of_file(line))
            || (text.starts_with(b"\"") && self.problem == Problem::TextAfterValue);
        let hint = if is_fragment && self.problem != Problem::TooDeep {
            "; if the file holds one JSON array, turn it into lines with `jq -c '.[]'`, and if \
             its values span lines, with `jq -c .`"
        } else {
            ""
        };
        Error::input(format_args!("{}: {}{hint}", block.locate(line), self.describe(line)))
    }
}

/// Whether `text` is one line that starts an array of objects. If a file holds no more than that,
/// its elements were meant as the records.
pub fn is_one_array(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
        && !text.contains(&b'\n')
}

pub fn one_array_error() -> Error {
    Error::input(
        "it holds one JSON array, and not JSON Lines; turn it into lines with `jq -c '.[]'`",
    )
}
