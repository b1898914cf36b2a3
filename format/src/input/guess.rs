//! Finding the start of a CSV row from the middle of a file, by a look at what follows.
//!
//! A line starts either inside quotes or outside. Read both ways, the text soon reaches a line end
//! that is outside quotes in both, and that is a row's end whichever was right. Where there is
//! none, most often because there are no quotes, the line is taken to start outside them.

use plimsoll_common::{Result, csv::Dialect};

use super::{Cursor, scan};

/// How much a guess reads. It can be wrong only where a quoted value is longer than this, or where
/// the quotes make sense both ways for as long.
pub const GUESS_BYTES: usize = 64 << 10;

impl Cursor {
    /// From the start of a line, the position of what is probably the start of a row. Whoever
    /// reads up to there finds out for sure.
    pub fn guess_row_start(&mut self, dialect: Dialect) -> Result<u64> {
        self.window.fill(GUESS_BYTES, GUESS_BYTES)?;
        let pending = self.window.pending();
        let text = &pending[..pending.len().min(GUESS_BYTES)];
        Ok(self.position() + certain_row_start(text, dialect).unwrap_or(0) as u64)
    }
}

fn certain_row_start(text: &[u8], dialect: Dialect) -> Option<usize> {
    let starts_if_outside = row_starts(text, dialect);
    let starts_if_inside = row_starts(&[b"\"", text].concat(), dialect);
    let mut starts_if_inside = starts_if_inside.into_iter().map(|start| start - 1);
    starts_if_inside.find(|start| starts_if_outside.binary_search(start).is_ok())
}

fn row_starts(text: &[u8], dialect: Dialect) -> Vec<usize> {
    let mut starts = Vec::new();
    scan::csv_line_ends(crate::simd::baseline(), text, dialect, |end| {
        starts.push(end + 1);
        true
    });
    starts
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn a_start_that_is_called_certain_is_one() {
        let (mut random, dialect) = (SmallRng::seed_from_u64(5), Dialect::new(b','));
        let mut found = 0;
        for _ in 0..500 {
            let text: Vec<_> = (0..150).map(|_| b"\",\na"[random.random_range(0..4)]).collect();
            let starts = row_starts(&text, dialect);
            for line in memchr::memchr_iter(b'\n', &text).map(|end| end + 1) {
                if let Some(distance) = certain_row_start(&text[line..], dialect) {
                    assert!(starts.contains(&(line + distance)));
                    found += 1;
                }
            }
        }
        assert!(found > 10_000);
    }
}
