//! The standard error of all of a job's programs, in one file that is only appended to.
//!
//! It is a row of chunks. Each is a line, `TASK ATTEMPT LENGTH NODE`, and then that many bytes.

use std::{collections::HashMap, io::Write};

use bstr::ByteSlice;
use plimsoll_common::{ids::AttemptId, text::printable};

/// What the programs of one attempt wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct TaskStderr {
    /// `map:3`, or `STEP:map:3`.
    pub task: String,
    /// As the programs saw it in `PLIMSOLL_ATTEMPT`.
    pub attempt: String,
    pub node: String,
    pub text: Vec<u8>,
}

pub(super) fn encode(task: &str, attempt: AttemptId, node: &str, text: &[u8], out: &mut Vec<u8>) {
    let _ = writeln!(out, "{task} {attempt} {} {}", text.len(), printable(node));
    out.extend_from_slice(text);
}

/// The attempts in the order in which they first wrote. The file may end anywhere.
pub(super) fn decode(mut bytes: &[u8]) -> Vec<TaskStderr> {
    let (mut attempts, mut places) = (Vec::new(), HashMap::new());
    while let Some((head, rest)) = bytes.split_once_str("\n") {
        let fields: Vec<_> = head.to_str().unwrap_or_default().splitn(4, ' ').collect();
        let [task, attempt, length, node] = fields[..] else { break };
        let Ok(length) = length.parse::<usize>() else { break };
        let place = *places.entry(attempt).or_insert_with(|| {
            let [task, attempt, node] = [task, attempt, node].map(String::from);
            attempts.push(TaskStderr { task, attempt, node, text: Vec::new() });
            attempts.len() - 1
        });
        let text;
        (text, bytes) = rest.split_at(length.min(rest.len()));
        attempts[place].text.extend_from_slice(text);
    }
    attempts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_join_by_attempt_wherever_the_file_ends() {
        let mut file = Vec::new();
        encode("map:0", AttemptId(1), "a 1", b"one\nmap:9 9 9 x\n", &mut file);
        encode("map:1", AttemptId(2), "b", b"\xff", &mut file);
        encode("map:0", AttemptId(1), "a 1", b"two", &mut file);
        let texts = |bytes| decode(bytes).into_iter().map(|it| it.text).collect::<Vec<_>>();
        assert_eq!(texts(&file), [&b"one\nmap:9 9 9 x\ntwo"[..], b"\xff"]);
        assert_eq!(decode(&file)[0].node, "a 1");
        for end in 0..file.len() {
            let mut pairs = texts(&file[..end]).into_iter().zip(texts(&file));
            assert!(pairs.all(|(cut, whole)| whole.starts_with(&cut)));
        }
    }
}
