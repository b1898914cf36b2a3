//! A stable k-way merge: a tree of losers over offset-value codes.
//!
//! Think of a key as a row of five-byte columns. Each node of the tree holds the loser of a match
//! as one integer: the first column in which it differs from the winner, that column's value, and
//! the reader it came from.
//!
//! ```text
//! [ columns left: 12 bits | value: 40 bits | reader: 12 bits ]
//! ```
//!
//! All losers on the path of the last winner are coded against that winner, and so is the next
//! record of its run. Where two such codes differ, the smaller integer is the smaller key, and the
//! loser's code holds against the new winner too. Keys are read only when codes tie. Equal keys
//! have the code zero, which leaves the match to the reader's number: the earlier run wins.

use std::hint::select_unpredictable;

use plimsoll_common::{
    Result,
    task::{Chain, KeyRange, MAX_MERGE_LIMIT},
};

use crate::{
    bytes::{PADDING, array_at, common_prefix, top_bytes},
    record::Record,
    run::{Change, Extent, RunReader, Scratch},
};

const COLUMN_BYTES: usize = 5;
const READER_BITS: u32 = 12;
const READER_MASK: u64 = (1 << READER_BITS) - 1;
const COLUMN_SHIFT: u32 = READER_BITS + 8 * COLUMN_BYTES as u32;
/// The top value of the column field marks a reader that has ended.
const COLUMNS: usize = (1 << (u64::BITS - COLUMN_SHIFT)) - 2;
const ENDED: u64 = !READER_MASK;
/// Greater than the other key, but in no column: only in length, or past the last column.
const DIFFERS_UNSEEN: u64 = 1 << READER_BITS;
/// No key has this code.
const NOT_FORESEEN: u64 = u64::MAX;
/// The first reader stands on the end of the range. When it wins, the merge is over.
const END_OF_RANGE: u64 = 0;

const _: () = assert!((MAX_MERGE_LIMIT as u64) < READER_MASK);

pub struct Merger<'a> {
    readers: Vec<RunReader<'a>>,
    /// Node `n` has the children `2n` and `2n + 1`; reader `r` is the leaf `losers.len() + r`.
    /// The leaves are a power of two, so that each path has the same, predictable length.
    losers: Vec<u64>,
    winner: u64,
    /// The code of each reader's next record. With it at hand, the matches need not wait for that
    /// record to be read.
    next_codes: Vec<u64>,
}

/// Asks for the first blocks of all runs before any is awaited. Each range begins with another run,
/// so that the merges of a cluster do not all turn to the same node first.
fn prepare_all(readers: &mut [RunReader<'_>], range: &KeyRange) -> Result<()> {
    let (count, first) = (readers.len(), crc32fast::hash(&range.start) as usize);
    for _ in 0..RunReader::OPENING_STEPS {
        for turn in 0..count {
            readers[(first % count + turn) % count].prepare()?;
        }
    }
    Ok(())
}

impl<'a> Merger<'a> {
    /// The least memory that can merge `sources`. Any more is shared out to read ahead.
    pub fn min_bytes(sources: &[Chain]) -> usize {
        let boundary = plimsoll_common::task::BOUNDARY_BYTES + PADDING;
        boundary + sources.iter().map(|chain| RunReader::min_bytes(chain)).sum::<usize>()
    }

    pub fn new(
        sources: &'a [Chain],
        range: &'a KeyRange,
        scratch: &'a dyn Scratch,
        memory: &'a mut [u8],
    ) -> Result<Self> {
        let read_ahead = (memory.len() - Self::min_bytes(sources)) / sources.len().max(1);
        let (first, mut memory) = memory.split_at_mut(Self::min_bytes(&[]));
        let mut readers =
            vec![RunReader::fixed(range.end.as_deref().unwrap_or(&[]), scratch, first)];
        let unopened = sources.iter().map(|chain| {
            let bytes = RunReader::min_bytes(chain) + read_ahead / PADDING * PADDING;
            let share = memory.split_off_mut(..bytes).expect("the shares add up to the memory");
            RunReader::new(chain, Extent::Keys(range), scratch, share)
        });
        let mut unopened: Vec<_> = unopened.collect();
        prepare_all(&mut unopened, range)?;
        for mut reader in unopened {
            while reader.advance()? {
                let key = reader.record().key();
                if key >= &*range.start {
                    // Where the input was in order, most runs have nothing in the range.
                    if range.end.as_deref().is_none_or(|end| key < end) {
                        readers.push(reader);
                    }
                    break;
                }
            }
        }
        let losers = vec![0; readers.len().next_power_of_two()];
        let next_codes = vec![NOT_FORESEEN; readers.len()];
        let mut merger = Self { losers, readers, winner: 0, next_codes };
        merger.winner = merger.build(1, range.end.is_some());
        Ok(merger)
    }

    /// Plays the first matches under `node`, with every key coded by its first column.
    fn build(&mut self, node: usize, has_end: bool) -> u64 {
        if let Some(number) = node.checked_sub(self.losers.len()) {
            let reader =
                self.readers.get(number).filter(|_| has_end || number as u64 != END_OF_RANGE);
            return number as u64 | reader.map_or(ENDED, |reader| column(&reader.record(), 0));
        }
        let (left, right) = (self.build(2 * node, has_end), self.build(2 * node + 1, has_end));
        let (winner, loser) = play(&self.readers, left, right);
        self.losers[node] = loser;
        winner
    }

    #[inline(always)]
    pub fn current(&self) -> Option<Record<'_>> {
        let reader = self.winner & READER_MASK;
        // An ended reader's code is the greatest, and among those the first reader's is least.
        (reader != END_OF_RANGE).then(|| self.readers[reader as usize].record())
    }

    /// Whether the current key equals the one before it.
    #[inline(always)]
    pub fn repeats_key(&self) -> bool {
        self.winner <= READER_MASK
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        let number = self.winner & READER_MASK;
        let reader = &mut self.readers[number as usize];
        let last_key_len = reader.record().key_len;
        let foreseen = self.next_codes[number as usize];
        let mut winner = match reader.advance_sharing()? {
            Some(_) if foreseen != NOT_FORESEEN => foreseen,
            Some(shared) => code(&reader.record(), last_key_len, shared),
            None => ENDED,
        } | number;
        // A repeated key wins again without a match: no earlier run can still hold it.
        if winner > READER_MASK {
            let (readers, losers) = (&self.readers[..], &mut self.losers[..]);
            let mut node = (losers.len() + number as usize) / 2;
            while node > 0 {
                (winner, losers[node]) = play(readers, winner, losers[node]);
                node /= 2;
            }
        }
        self.winner = winner;
        self.next_codes[number as usize] = foresee(&self.readers[number as usize]);
        Ok(())
    }
}

/// Codes a reader's next record in the usual cases: its key repeats, or differs in a byte that both have.
#[inline(always)]
fn foresee(reader: &RunReader<'_>) -> u64 {
    let Some(Change { last, shared, rest, key_len }) = reader.peek() else { return NOT_FORESEEN };
    let last_key_len = reader.record().key_len;
    if shared.min(last_key_len) >= key_len {
        return 0;
    }
    if shared >= last_key_len.min(COLUMNS * COLUMN_BYTES) {
        return NOT_FORESEEN;
    }
    let (number, kept) = (shared / COLUMN_BYTES, shared % COLUMN_BYTES);
    let old = u64::from_le_bytes(array_at(last, shared - kept));
    let new = u64::from_le_bytes(array_at(rest, 0));
    let word = old & !(u64::MAX << (8 * kept)) | new << (8 * kept);
    column_code(number, word.swap_bytes(), key_len)
}

/// Gives the winner and the loser of two keys coded against the same base.
#[inline(always)]
fn play(readers: &[RunReader<'_>], a: u64, b: u64) -> (u64, u64) {
    let (low, high) = (a.min(b), a.max(b));
    if (a ^ b) <= READER_MASK && low > READER_MASK && low < ENDED {
        std::hint::cold_path();
        return break_tie(readers, low, high);
    }
    (low, high)
}

#[inline(always)]
fn break_tie(readers: &[RunReader<'_>], earlier: u64, later: u64) -> (u64, u64) {
    let record = |code: u64| readers[(code & READER_MASK) as usize].record();
    let (a, b) = (record(earlier), record(later));
    let shorter = a.key_len.min(b.key_len);
    let agreed = ((COLUMNS - (earlier >> COLUMN_SHIFT) as usize) * COLUMN_BYTES).min(shorter);
    let shared = agreed + common_prefix(&a.padded[agreed..], &b.padded[agreed..], shorter - agreed);
    // The end of a key is less than any byte.
    let next = |record: Record<'_>| {
        select_unpredictable(shared < record.key_len, i16::from(record.padded[shared]), -1)
    };
    let (winner, loser) =
        select_unpredictable(next(b) < next(a), (later, earlier), (earlier, later));
    (winner, code(&record(loser), shared, shared) | loser & READER_MASK)
}

/// Codes `record` against a key that is no greater, and whose record shares `shared` bytes with it.
#[inline(always)]
fn code(record: &Record<'_>, base_key_len: usize, shared: usize) -> u64 {
    let mut differs_at = shared.min(base_key_len);
    if differs_at >= record.key_len {
        return 0;
    }
    // Columns are padded with zeros, so zeros past the end of the base differ in no column.
    if record.padded[differs_at] == 0 {
        match record.key()[differs_at..].iter().position(|&byte| byte != 0) {
            Some(zeros) => differs_at += zeros,
            None => return DIFFERS_UNSEEN,
        }
    }
    match differs_at / COLUMN_BYTES {
        number @ ..COLUMNS => column(record, number),
        _ => DIFFERS_UNSEEN,
    }
}

#[inline(always)]
fn column(record: &Record<'_>, number: usize) -> u64 {
    let word = u64::from_be_bytes(array_at(record.padded, number * COLUMN_BYTES));
    column_code(number, word, record.key_len)
}

/// `word` holds the bytes from the column's start, which may run past the end of the key.
#[inline(always)]
fn column_code(number: usize, word: u64, key_len: usize) -> u64 {
    let value = top_bytes(word, (key_len - number * COLUMN_BYTES).min(COLUMN_BYTES));
    ((COLUMNS - number) as u64) << COLUMN_SHIFT | value >> (u64::BITS - COLUMN_SHIFT)
}
