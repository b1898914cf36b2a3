//! Sizes as people write and read them. Every unit is a power of 1024.

use std::fmt;

use crate::{Error, Result};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

pub fn parse_size(text: &str) -> Result<u64> {
    parse_size::Config::new().with_binary().parse_size(text.trim()).map_err(|_| {
        Error::usage(format_args!("{text:?} is not a size; write bytes, or 64M or 2 GiB"))
    })
}

/// Displays a count of bytes in its largest unit: `1.5 GiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog2() / 10;
        let value = self.0 as f64 / (1u64 << (10 * power)) as f64;
        let digits = usize::from(value.fract() != 0.0);
        f.pad(&format!("{value:.digits$} {}", UNITS[power as usize]))
    }
}
