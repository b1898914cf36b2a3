//! Gives each line of a mapper's output its partition and its key.

use plimsoll_common::{
    Result,
    step::{ShuffleSpec, Ties},
    task::HashPartitions,
};
use plimsoll_format::text::Text;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    batch::Batch,
    keys::{KeyEncoder, LeadingKey, PlainKey, encode_reversed},
    record::Keyed,
};

#[derive(Clone)]
pub struct Keyer {
    layout: Layout,
    keys: KeyEncoder,
    partitions: HashPartitions,
    partition_key: Option<KeyEncoder>,
    head: Vec<u8>,
    hashed: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Layout {
    /// The key starts the text, which serves as it is.
    InPlace(PlainKey),
    /// The key is a slice from further on, copied to the front.
    Copied(PlainKey),
    /// All keys are encoded but the last, which starts the text.
    Leading(LeadingKey),
    Encoded(Ties),
}

impl Keyer {
    pub fn new(shuffle: &ShuffleSpec, partitions: HashPartitions) -> Self {
        let keys = KeyEncoder::new(&shuffle.keys);
        // A range is cut at a prefix of the key, and only encoded fields show where they end.
        let cut_by_prefix = shuffle.partitioning.total_order && shuffle.partitioning.key.is_some();
        let layout = match (keys.plain().filter(|_| !cut_by_prefix), shuffle.ties) {
            (Some(key), _) if key.is_whole_record() => Layout::InPlace(key),
            (Some(key), Ties::InputOrder) if key.starts_record() => Layout::InPlace(key),
            (Some(key), Ties::InputOrder) => Layout::Copied(key),
            (_, ties) => LeadingKey::of(&shuffle.keys, ties)
                .filter(|_| partitions.0 == 1 && !cut_by_prefix)
                .map_or(Layout::Encoded(ties), Layout::Leading),
        };
        let partition_key = shuffle.partitioning.key.as_ref().map(KeyEncoder::new);
        Self { layout, keys, partitions, partition_key, head: Vec::new(), hashed: Vec::new() }
    }

    /// The key as a slice of its record, if that slice alone decides order and partition.
    pub fn plain(&self) -> Option<PlainKey> {
        match self.layout {
            Layout::InPlace(key) | Layout::Copied(key) if self.partition_key.is_none() => Some(key),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn key<'a>(&'a mut self, text: Text<'a>) -> Keyed<'a> {
        self.head.clear();
        let key_in_text = match self.layout {
            Layout::InPlace(key) => {
                let end = key.slice(text).end;
                self.write_partition(text, text.part(0..end));
                end
            }
            Layout::Copied(key) => {
                let key = text.part(key.slice(text));
                self.write_partition(text, key);
                self.head.extend_from_slice(&key);
                0
            }
            Layout::Leading(key) => {
                let key_len = self.keys.encode_all_but_last(text, &mut self.head);
                key.finish(&text, key_len, &mut self.head)
            }
            Layout::Encoded(ties) => self.encode(text, ties),
        };
        Keyed { head: &self.head, text, key_len: self.head.len() + key_in_text }
    }

    /// Keys a `text` whose first `key_len` bytes are a [`Self::plain`] key.
    #[inline(always)]
    pub fn key_prefix<'a>(&'a mut self, text: Text<'a>, key_len: usize) -> Keyed<'a> {
        self.head.clear();
        self.write_partition(text, text.part(0..key_len));
        Keyed { head: &self.head, text, key_len: self.head.len() + key_len }
    }

    /// Appends the key's own text, as `count` prints it.
    pub fn label(&mut self, text: Text<'_>, out: &mut Vec<u8>) {
        self.keys.label(text, out);
    }

    /// Call after keying the records of `batch`. See [`KeyEncoder::check_numbers`].
    pub fn check_numbers(&mut self, batch: &Batch<'_>) -> Result<()> {
        if let Some(keys) = &mut self.partition_key {
            keys.check_numbers(batch)?;
        }
        self.keys.check_numbers(batch)
    }

    /// Returns how much of the text belongs to the key.
    #[inline(always)]
    fn encode(&mut self, text: Text<'_>, ties: Ties) -> usize {
        self.keys.encode(text, &mut self.head);
        if self.partitions.0 > 1 {
            self.insert_partition(text);
        }
        match ties {
            Ties::InputOrder => 0,
            Ties::Bytes => text.len(),
            Ties::ReversedBytes => {
                encode_reversed(&text, &mut self.head);
                0
            }
        }
    }

    /// Puts the partition in front of the encoded key.
    #[inline(never)]
    fn insert_partition(&mut self, text: Text<'_>) {
        let mut key = std::mem::take(&mut self.hashed);
        key.clear();
        std::mem::swap(&mut key, &mut self.head);
        self.write_partition(text, (&key).into());
        self.head.extend_from_slice(&key);
        self.hashed = key;
    }

    #[inline(always)]
    fn write_partition(&mut self, text: Text<'_>, key: Text<'_>) {
        if self.partitions.0 == 1 {
            return;
        }
        // XXH3 is the same on every machine and in every release, so the parts are too.
        let hash = match &mut self.partition_key {
            None => match key.packed() {
                Some(packed) => xxh3_64(&packed.to_le_bytes()),
                None => xxh3_64(&key),
            },
            Some(fields) => hash_fields(fields, text, &mut self.head),
        };
        let partition = (u128::from(hash) * u128::from(self.partitions.0)) >> u64::BITS;
        self.partitions.write(partition as u32, &mut self.head);
    }
}

/// `scratch` is empty before and after.
#[inline(never)]
fn hash_fields(fields: &mut KeyEncoder, text: Text<'_>, scratch: &mut Vec<u8>) -> u64 {
    fields.encode(text, scratch);
    let hash = xxh3_64(scratch);
    scratch.clear();
    hash
}
