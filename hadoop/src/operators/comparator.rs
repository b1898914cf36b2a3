//! The order of Hadoop's `KeyFieldBasedComparator`, as bytes that compare with `memcmp`.

use plimsoll_common::keys::{Key, KeySpec, OrderKind};
use plimsoll_engine::keys::{Cutter, encode_scientific, encode_text, invert};
use plimsoll_format::text::Text;

pub(super) struct Comparator {
    cutter: Cutter,
    keys: Vec<Key>,
    digits: Vec<u8>,
}

impl Comparator {
    pub fn new(spec: &KeySpec) -> Self {
        Self { cutter: Cutter::new(&spec.fields), keys: spec.keys.clone(), digits: Vec::new() }
    }

    pub fn encode(&mut self, key: Text<'_>, out: &mut Vec<u8>) {
        self.cutter.start();
        for Key { span, ordering, .. } in &self.keys {
            let mark = out.len();
            let (_, start, end) = self.cutter.locate(key, span);
            // A field that the key lacks comes before any other, an empty one too.
            out.push(u8::from(start < key.len()));
            match ordering.kind {
                OrderKind::Bytes => encode_text(&key[start..end], out),
                _ => encode_scientific(&key[start..end], &mut self.digits, out),
            }
            if ordering.reverse {
                invert(&mut out[mark..]);
            }
        }
    }
}
