//! Gives each line of a mapper's output its partition and its key.

use plimsoll_common::{
    Result,
    step::{ShuffleSpec, Ties},
    task::HashPartitions,
};
use plimsoll_format::{simd::with_avx2, text::Text};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    batch::Batch,
    bytes::append_text,
    keys::{KeyEncoder, LeadingKey, PlainKey, encode_reversed},
    record::{Keyed, RecordSink},
};

/// So many bytes of heads are made before their records are pushed.
const STAGED_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct Keyer {
    layout: Layout,
    keys: KeyEncoder,
    partitions: HashPartitions,
    partition_key: Option<KeyEncoder>,
    /// One record's head, or those of several.
    head: Vec<u8>,
    /// For each of those: where its head ends, and how much of its text belongs to the key.
    staged: Vec<(usize, usize)>,
    encoded: Vec<u8>,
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
    /// As `Encoded`, where the one key is the whole record, as in `sort -n`. Nothing is cut.
    Whole(Ties),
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
            (_, ties) if partitions.0 > 1 => Layout::Encoded(ties),
            (_, ties) => match LeadingKey::of(&shuffle.keys, ties).filter(|_| !cut_by_prefix) {
                Some(key) => Layout::Leading(key),
                None if keys.is_whole_record() => Layout::Whole(ties),
                None => Layout::Encoded(ties),
            },
        };
        let partition_key = shuffle.partitioning.key.as_ref().map(KeyEncoder::new);
        Self {
            layout,
            keys,
            partitions,
            partition_key,
            head: Vec::new(),
            staged: Vec::new(),
            encoded: Vec::new(),
            hashed: Vec::new(),
        }
    }

    /// The key as a slice of its record, if that slice alone decides order and partition.
    pub fn plain(&self) -> Option<PlainKey> {
        match self.layout {
            Layout::InPlace(key) | Layout::Copied(key) if self.partition_key.is_none() => Some(key),
            _ => None,
        }
    }

    pub fn key<'a>(&'a mut self, text: Text<'a>) -> Keyed<'a> {
        self.head.clear();
        let key_in_text = self.append_head(self.layout, text);
        Keyed { head: &self.head, text, key_len: self.head.len() + key_in_text }
    }

    /// Keys all records of `batch` into `sink`, and returns their number.
    ///
    /// One loop makes many heads, and the next pushes their records. Each is short, so the processor
    /// overlaps several records, which it could not do in one long loop.
    pub fn push_all(&mut self, batch: &Batch<'_>, sink: &mut impl RecordSink) -> Result<u64> {
        let mut records = 0;
        if let (Layout::InPlace(key), 1) = (self.layout, self.partitions.0) {
            batch.for_each(
                #[inline(always)]
                |text| {
                    records += 1;
                    sink.push(Keyed { head: &[], text, key_len: key.slice(text).end })
                },
            )?;
            return Ok(records);
        }
        batch.for_each_group(&mut |bytes, mut spans| {
            records += spans.len() as u64;
            while !spans.is_empty() {
                self.stage(bytes, spans);
                self.push_staged(bytes, spans, sink)?;
                spans = &spans[self.staged.len()..];
            }
            Ok(())
        })?;
        Ok(records)
    }

    /// Makes the heads of the first records. Naming each layout gives it a loop of its own.
    fn stage(&mut self, bytes: Text<'_>, spans: &[[usize; 2]]) {
        with_avx2(
            #[inline(always)]
            move || match self.layout {
                Layout::InPlace(key) => self.stage_as(Layout::InPlace(key), bytes, spans),
                Layout::Copied(key) => self.stage_as(Layout::Copied(key), bytes, spans),
                Layout::Leading(key) => self.stage_as(Layout::Leading(key), bytes, spans),
                Layout::Encoded(ties) => self.stage_as(Layout::Encoded(ties), bytes, spans),
                Layout::Whole(ties) => self.stage_as(Layout::Whole(ties), bytes, spans),
            },
        );
    }

    #[inline(always)]
    fn stage_as(&mut self, layout: Layout, bytes: Text<'_>, spans: &[[usize; 2]]) {
        self.head.clear();
        self.staged.clear();
        for &[start, end] in spans {
            let key_in_text = self.append_head(layout, bytes.part(start..end));
            self.staged.push((self.head.len(), key_in_text));
            if self.head.len() >= STAGED_BYTES {
                return;
            }
        }
    }

    fn push_staged(
        &self,
        bytes: Text<'_>,
        spans: &[[usize; 2]],
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        let (heads, staged) = (&self.head[..], &self.staged[..]);
        with_avx2(
            #[inline(always)]
            move || {
                let mut head_start = 0;
                for (&[start, end], &(head_end, key_in_text)) in spans.iter().zip(staged) {
                    let (head, text) = (&heads[head_start..head_end], bytes.part(start..end));
                    sink.push(Keyed { head, text, key_len: head.len() + key_in_text })?;
                    head_start = head_end;
                }
                Ok(())
            },
        )
    }

    /// Returns how much of the text belongs to the key.
    #[inline(always)]
    fn append_head(&mut self, layout: Layout, text: Text<'_>) -> usize {
        match layout {
            Layout::InPlace(key) => {
                let end = key.slice(text).end;
                self.write_partition(text, text.part(0..end));
                end
            }
            Layout::Copied(key) => {
                let key = text.part(key.slice(text));
                self.write_partition(text, key);
                append_text(&mut self.head, key);
                0
            }
            Layout::Leading(key) => {
                let key_len = self.keys.encode_all_but_last(text, &mut self.head);
                key.finish(&text, key_len, &mut self.head)
            }
            Layout::Encoded(ties) => {
                if self.partitions.0 == 1 {
                    self.keys.encode(text, &mut self.head);
                } else {
                    self.encode_after_partition(text);
                }
                self.break_ties(text, ties)
            }
            Layout::Whole(ties) => {
                self.keys.encode_whole_record(text, &mut self.head);
                self.break_ties(text, ties)
            }
        }
    }

    /// Keys a text that is nothing but a [`Self::plain`] key.
    #[inline(always)]
    pub fn key_plain<'a>(&'a mut self, key: Text<'a>) -> Keyed<'a> {
        self.head.clear();
        self.write_partition(key, key);
        Keyed { head: &self.head, text: key, key_len: self.head.len() + key.len() }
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
    fn break_ties(&mut self, text: Text<'_>, ties: Ties) -> usize {
        match ties {
            Ties::InputOrder => 0,
            Ties::Bytes => text.len(),
            Ties::ReversedBytes => {
                encode_reversed(&text, &mut self.head);
                0
            }
        }
    }

    #[inline(never)]
    fn encode_after_partition(&mut self, text: Text<'_>) {
        let mut key = std::mem::take(&mut self.encoded);
        key.clear();
        self.keys.encode(text, &mut key);
        self.write_partition(text, (&key).into());
        self.head.extend_from_slice(&key);
        self.encoded = key;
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
            Some(fields) => hash_fields(fields, text, &mut self.hashed),
        };
        let partition = (u128::from(hash) * u128::from(self.partitions.0)) >> u64::BITS;
        self.partitions.write(partition as u32, &mut self.head);
    }
}

#[inline(never)]
fn hash_fields(fields: &mut KeyEncoder, text: Text<'_>, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    fields.encode(text, scratch);
    xxh3_64(scratch)
}
