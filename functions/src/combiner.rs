//! Folds the values of `reduce_by` in the worker, so that fewer of them are sorted.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use plimsoll_common::Result;

use crate::{Language, Style, entry, value::Value};

/// The totals are sent on when their keys and values are thought to take this much.
const MOST_BYTES: usize = 12 << 20;
/// What an entry and its object take besides their encoded size.
const ENTRY_BYTES: usize = 128;

pub(crate) struct Combiner<L: Language> {
    function: L::Function,
    /// By encoded key, in order of arrival.
    totals: IndexMap<Vec<u8>, Total<L::Object>, RandomState>,
    bytes: usize,
}

/// A key as a value, and its total, which is missing only while it is being folded.
type Total<Object> = (Vec<u8>, Option<Object>);

impl<L: Language> Combiner<L> {
    pub fn new(function: L::Function) -> Self {
        Self { function, totals: IndexMap::default(), bytes: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MOST_BYTES
    }

    /// `value` is encoded, so the total shares nothing with the record that it came from.
    pub fn add(&mut self, language: &L, key: &[u8], label: &[u8], value: &[u8]) -> Result<()> {
        let object = language.decode(&self.function, Value::read(value))?;
        let Some((_, total)) = self.totals.get_mut(key) else {
            self.bytes += ENTRY_BYTES + key.len() + label.len() + value.len();
            self.totals.insert(key.to_vec(), (label.to_vec(), Some(object)));
            return Ok(());
        };
        let earlier = total.take().expect("a failed fold clears the combiner");
        *total = Some(language.fold(&self.function, earlier, object)?);
        // A total may grow by all that goes into it.
        self.bytes += value.len();
        Ok(())
    }

    /// Appends an entry for each total, and returns how many there were.
    pub fn drain(&mut self, language: &L, out: &mut Vec<u8>) -> Result<u64> {
        let count = self.totals.len() as u64;
        self.bytes = 0;
        for (key, (mut payload, total)) in self.totals.drain(..) {
            let total = total.expect("a failed fold clears the combiner");
            language.encode(&total, Style::Exact, &mut payload)?;
            entry::write(&key, &payload, out);
        }
        Ok(count)
    }

    pub fn clear(&mut self) {
        self.totals.clear();
        self.bytes = 0;
    }
}
