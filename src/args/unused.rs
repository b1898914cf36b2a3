//! A flag without effect is never passed over in silence.

/// Warns of each flag that is marked as given. It is for flags that change no result.
pub fn warn_unused(flags: &[(&str, bool)], reason: &str) {
    for &(flag, is_given) in flags {
        if is_given {
            tracing::warn!("{flag} has no effect: {reason}");
        }
    }
}
