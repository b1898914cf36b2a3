//! Merges the two JSON objects of a joined row. Names and values stay as they were written.

use plimsoll_common::keyed::JoinSpec;
use plimsoll_format::json::Value;

const CLASH_SUFFIX: &[u8] = b"_right";

pub(super) struct ObjectMerger<'a> {
    /// The members that are the key on both sides, and so are written once.
    shared_keys: Vec<&'a [u8]>,
}

impl<'a> ObjectMerger<'a> {
    pub fn new(spec: &'a JoinSpec) -> Self {
        let mut shared_keys = Vec::new();
        for (left, right) in spec.left.keys.keys.iter().zip(&spec.right.keys.keys) {
            if let Some(path) = &left.path
                && let [member] = &path.0[..]
                && left.path == right.path
            {
                shared_keys.push(member.name.as_bytes());
            }
        }
        Self { shared_keys }
    }

    /// Both must be valid objects, with no white space around them.
    pub fn merge(&self, left: &[u8], right: &[u8], out: &mut Vec<u8>) {
        let left_members = Value::from_checked(left.into()).members();
        let right = Value::from_checked(right.into());
        out.extend_from_slice(left[..left.len() - 1].trim_ascii_end());
        let mut has_members = !left_members.is_empty();
        let mut names_in_use = None;
        let (mut items, mut buffer) = (right.items(), Vec::new());
        while let (Some(name), Some(value)) = (items.next(), items.next()) {
            let decoded = name.decoded(&mut buffer);
            let clashes = left_members.contains_key(decoded);
            if clashes && self.shared_keys.contains(&decoded) {
                continue;
            }
            if std::mem::replace(&mut has_members, true) {
                out.push(b',');
            }
            let quoted = name.text();
            out.extend_from_slice(&quoted[..quoted.len() - 1]);
            if clashes {
                // The new name may be taken too, and no value must hide another.
                let in_use = names_in_use.get_or_insert_with(|| right.members());
                let mut renamed = decoded.to_vec();
                while left_members.contains_key(&*renamed) || in_use.contains_key(&*renamed) {
                    renamed.extend_from_slice(CLASH_SUFFIX);
                    out.extend_from_slice(CLASH_SUFFIX);
                }
                in_use.insert(renamed.into(), value);
            }
            out.extend_from_slice(b"\":");
            out.extend_from_slice(&value.text());
        }
        out.push(b'}');
    }
}
