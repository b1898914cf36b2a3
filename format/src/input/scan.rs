//! Finding record ends 64 bytes at a time, as bits of a mask.
//!
//! Records are often shorter than a vector, and then one `memchr` call each costs more than the
//! search itself.

use plimsoll_common::csv::Dialect;

use crate::simd::{Level, Simd, dispatch, prelude::*, u8x64};

const LANES: usize = 64;

#[inline(always)]
fn mask_of(simd: impl Simd, lanes: &[u8; LANES], byte: u8) -> u64 {
    u8x64::load_array_ref(simd, lanes).simd_eq(byte).to_bitmask()
}

/// The lanes at the start of `rest`, and a mask of those that it fills.
#[inline(always)]
fn first_lanes<'a>(rest: &'a [u8], padded: &'a mut [u8; LANES]) -> (&'a [u8; LANES], u64) {
    match rest.first_chunk() {
        Some(lanes) => (lanes, u64::MAX),
        None => {
            padded[..rest.len()].copy_from_slice(rest);
            (padded, (1 << rest.len()) - 1)
        }
    }
}

/// Visits each position that `mask` marks, until `visit` returns false.
#[inline(always)]
fn marked(
    bytes: &[u8],
    mut mask: impl FnMut(&[u8; LANES]) -> u64,
    mut visit: impl FnMut(usize) -> bool,
) {
    let mut padded = [0; LANES];
    let mut base = 0;
    while base < bytes.len() {
        let (lanes, valid) = first_lanes(&bytes[base..], &mut padded);
        let mut bits = mask(lanes) & valid;
        while bits != 0 {
            if !visit(base + bits.trailing_zeros() as usize) {
                return;
            }
            bits &= bits - 1;
        }
        base += LANES;
    }
}

#[inline(always)]
pub(super) fn positions(simd: impl Simd, bytes: &[u8], byte: u8, visit: impl FnMut(usize) -> bool) {
    marked(
        bytes,
        #[inline(always)]
        |lanes| mask_of(simd, lanes, byte),
        visit,
    );
}

/// Visits each LF outside quotes.
#[inline(always)]
pub(super) fn csv_line_ends(
    simd: impl Simd,
    bytes: &[u8],
    dialect: Dialect,
    visit: impl FnMut(usize) -> bool,
) {
    let mut quoting = Quoting::new(dialect);
    marked(
        bytes,
        #[inline(always)]
        |lanes| quoting.marks(simd, lanes).line_ends,
        visit,
    );
}

/// The place after the last LF outside quotes, or 0 if there is none.
pub(super) fn last_csv_boundary(bytes: &[u8], dialect: Dialect) -> usize {
    dispatch!(Level::new(), simd => last_csv_boundary_with(simd, bytes, dialect))
}

#[inline(always)]
fn last_csv_boundary_with(simd: impl Simd, bytes: &[u8], dialect: Dialect) -> usize {
    let (mut quoting, mut padded) = (Quoting::new(dialect), [0; LANES]);
    let (mut last_base, mut last_ends) = (0, 0);
    for base in (0..bytes.len()).step_by(LANES) {
        let (lanes, valid) = first_lanes(&bytes[base..], &mut padded);
        let line_ends = quoting.marks(simd, lanes).line_ends & valid;
        if line_ends != 0 {
            (last_base, last_ends) = (base, line_ends);
        }
    }
    last_base + LANES - last_ends.leading_zeros() as usize
}

/// What one pass shows of a row.
#[derive(Clone, Copy, Default)]
pub(super) struct RowShape {
    pub separators: usize,
    /// A closing quote is followed by more of its column.
    pub has_text_after_quote: bool,
}

/// Visits each row that an LF ends. Quotes are plain text unless `is_quoted`.
#[inline(always)]
pub(super) fn rows<'a, E>(
    simd: impl Simd,
    bytes: &'a [u8],
    dialect: Dialect,
    is_quoted: bool,
    mut visit: impl FnMut(&'a [u8], RowShape) -> Result<(), E>,
) -> Result<(), E> {
    let (mut quoting, mut padded) = (Quoting::new(dialect), [0; LANES]);
    let (mut start, mut shape) = (0, RowShape::default());
    for base in (0..bytes.len()).step_by(LANES) {
        let (lanes, valid) = first_lanes(&bytes[base..], &mut padded);
        let mut marks = if is_quoted {
            quoting.marks(simd, lanes)
        } else {
            Marks::of(simd, lanes, dialect.separator)
        };
        let mut line_ends = marks.line_ends & valid;
        while line_ends != 0 {
            let end = base + line_ends.trailing_zeros() as usize;
            marks.move_to(&mut shape, line_ends ^ (line_ends - 1));
            visit(&bytes[start..end], std::mem::take(&mut shape))?;
            start = end + 1;
            line_ends &= line_ends - 1;
        }
        marks.move_to(&mut shape, u64::MAX);
    }
    Ok(())
}

struct Marks {
    line_ends: u64,
    separators: u64,
    text_after_quote: u64,
}

impl Marks {
    #[inline(always)]
    fn of(simd: impl Simd, lanes: &[u8; LANES], separator: u8) -> Self {
        let (line_ends, separators) =
            (mask_of(simd, lanes, b'\n'), mask_of(simd, lanes, separator));
        Self { line_ends, separators, text_after_quote: 0 }
    }

    /// Counts the marks in `lanes` as part of a row, and forgets them.
    #[inline(always)]
    fn move_to(&mut self, shape: &mut RowShape, lanes: u64) {
        shape.separators += (self.separators & lanes).count_ones() as usize;
        shape.has_text_after_quote |= self.text_after_quote & lanes != 0;
        self.separators &= !lanes;
        self.text_after_quote &= !lanes;
    }
}

/// Follows quotes through a text. One opens only at the start of a field: `5" disk` has none.
struct Quoting {
    dialect: Dialect,
    /// All ones if the lanes before ended inside quotes.
    was_inside: u64,
    /// 1 if they ended just before a field's text.
    starts_field: u64,
    /// 1 if they ended with a closing quote.
    was_closed: u64,
}

impl Quoting {
    #[inline(always)]
    fn new(dialect: Dialect) -> Self {
        Self { dialect, was_inside: 0, starts_field: 1, was_closed: 0 }
    }

    /// The marks outside quotes, in the lanes that follow those of the last call.
    #[inline(always)]
    fn marks(&mut self, simd: impl Simd, lanes: &[u8; LANES]) -> Marks {
        let Marks { line_ends, separators, .. } = Marks::of(simd, lanes, self.dialect.separator);
        let mut before_field = line_ends | separators;
        if self.dialect.skips_spaces {
            // The carry of the sum runs through each stretch of spaces that starts a field.
            let spaces = mask_of(simd, lanes, b' ');
            let firsts = spaces & (before_field << 1 | self.starts_field);
            before_field |= spaces & !spaces.wrapping_add(firsts);
        }
        let field_starts = before_field << 1 | self.starts_field;
        let mut quotes = mask_of(simd, lanes, b'"');
        loop {
            let inside = running_parity(quotes) ^ self.was_inside;
            let closers = quotes & !inside;
            let after_closers = closers << 1 | self.was_closed;
            // A doubled quote closes and at once reopens.
            let strays = quotes & inside & !(field_starts | after_closers);
            if strays == 0 {
                self.was_inside = (inside >> 63).wrapping_neg();
                (self.starts_field, self.was_closed) = (before_field >> 63, closers >> 63);
                return Marks {
                    line_ends: line_ends & !inside,
                    separators: separators & !inside,
                    text_after_quote: after_closers & !(line_ends | separators | quotes),
                };
            }
            quotes ^= 1 << strays.trailing_zeros();
        }
    }
}

/// Bit `n` tells whether bits `0..=n` hold an odd number of ones.
#[inline(always)]
fn running_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    dispatch!(Level::new(), simd => count_with(simd, bytes, b'\n'))
}

#[inline(always)]
fn count_with(simd: impl Simd, bytes: &[u8], byte: u8) -> u64 {
    let (vectors, rest) = bytes.as_chunks();
    let mut count = rest.iter().filter(|&&other| other == byte).count() as u64;
    for lanes in vectors {
        count += u64::from(mask_of(simd, lanes, byte).count_ones());
    }
    count
}
