//! Several totals for each key, and totals in other formats than TSV. See [`crate::partial`].

mod layout;
mod map;
mod reduce;
mod row;

pub(super) use self::{map::ColumnTotals, reduce::FoldColumns};
