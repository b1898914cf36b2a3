//! Text in aligned columns.

use std::fmt;

use super::printable;

#[derive(Default)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// A row's last cell may be of any length without widening its column.
    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.0.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || self.0.iter().filter_map(|row| row.split_last());
        let mut widths = vec![0; self.0.iter().map(Vec::len).max().unwrap_or(0)];
        for (_, cells) in rows() {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.chars().count().max(*width);
            }
        }
        for (last, cells) in rows() {
            for (width, cell) in widths.iter().zip(cells) {
                write!(f, "{cell:width$}  ")?;
            }
            writeln!(f, "{last}")?;
        }
        Ok(())
    }
}
