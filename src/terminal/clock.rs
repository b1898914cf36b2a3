//! Dates in the reader's own time zone.

use std::{
    mem::MaybeUninit,
    time::{Duration, SystemTime},
};

use nix::libc;

/// `2027-01-02 14:05`.
pub fn local_time(time: SystemTime) -> String {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let local = SystemTime::UNIX_EPOCH
        + Duration::from_secs(seconds.saturating_add_signed(utc_offset(seconds)));
    humantime::format_rfc3339_seconds(local).to_string()[..16].replace('T', " ")
}

fn utc_offset(unix_seconds: u64) -> i64 {
    let mut parts = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: both pointers are valid for the call, which keeps neither, and zeros are a valid `tm`.
    let parts = unsafe {
        libc::localtime_r(&(unix_seconds as _), parts.as_mut_ptr());
        parts.assume_init()
    };
    parts.tm_gmtoff as _
}
