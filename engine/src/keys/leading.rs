//! A last key that starts its record, as in `-k2,2n -k1,1`. The record can stand in for its copy.

use plimsoll_common::{
    keys::{Fields, KeySpec, Ordering, Span},
    step::Ties,
};

use super::text::{escape, needs_escapes};

/// Above this, most fields hold a byte that is less than their separator.
const GREATEST_SEPARATOR: u8 = b',';

#[derive(Clone, Copy)]
pub(crate) enum LeadingKey {
    /// Nothing is compared after the key.
    Last,
    /// The key is field 1, and ties go by the whole record. One comparison of the records does
    /// both, as long as all bytes of the field are greater than this one, which ends no field.
    Field { escape: u8 },
}

impl LeadingKey {
    pub fn of(spec: &KeySpec, ties: Ties) -> Option<Self> {
        let key = spec.keys.last().filter(|key| key.ordering == Ordering::default())?;
        if key.span.start != Span::default().start || super::is_rewritten(spec, key) {
            return None;
        }
        let separator = match &spec.fields {
            Fields::Blanks => b' ',
            Fields::Separator(bytes) if bytes.len() == 1 => bytes[0],
            _ => return None,
        };
        let is_field = key.span.end.is_some_and(|end| end.field == 0 && end.offset == 0);
        match ties {
            Ties::InputOrder => Some(Self::Last),
            Ties::Bytes if is_field && separator <= GREATEST_SEPARATOR => {
                Some(Self::Field { escape: separator + 1 })
            }
            _ => None,
        }
    }

    /// Completes `head`, and returns how much of the record belongs to the key.
    #[inline(always)]
    pub fn finish(self, record: &[u8], key_len: usize, head: &mut Vec<u8>) -> usize {
        let Self::Field { escape: byte } = self else { return key_len };
        if needs_escapes(&record[..key_len], byte) {
            // Escaped, the field compares rightly with those that stand in their records.
            escape(&record[..key_len], byte, head);
            head.push(0);
        }
        record.len()
    }
}
