//! Records with equal keys must meet in one partition, so a partition key may see no more of a
//! record than the sort keys do.

use plimsoll_common::{
    Error, Result,
    keys::{Key, OrderKind, Ordering, Span},
    step::StepSpec,
};

/// A partition key without flags takes those of the sort key over the same fields, so that with
/// `-k1,1n` both `7` and `07` go to one part. Column names must have been resolved.
pub(crate) fn settle(spec: &mut StepSpec) -> Result<()> {
    // Hadoop's partitioners do as they do in Hadoop.
    let (Some(shuffle), None) = (&mut spec.shuffle, &spec.hadoop) else { return Ok(()) };
    let Some(partition_keys) = &mut shuffle.partitioning.key else { return Ok(()) };
    let sort_keys = &shuffle.keys.keys;
    let count = partition_keys.len();
    for (index, key) in partition_keys.keys.iter_mut().enumerate() {
        let subject = match count {
            1 => "--partition-key".to_owned(),
            _ => format!("--partition-key {} of {count}", index + 1),
        };
        // A range is cut by the leading sort keys themselves.
        if shuffle.partitioning.total_order {
            let differs = sort_keys.get(index).is_some_and(|own| equality(own) != equality(key));
            if differs && !is_exact(key) {
                return Err(Error::usage("with --total-order, its flags must be those of its -k")
                    .about(subject));
            }
        } else if !follows_from(key, sort_keys) {
            let same_fields =
                |other: &&Key| without_flags(other.span) == key.span && other.path == key.path;
            match sort_keys.iter().find(same_fields) {
                Some(sort_key) if is_exact(key) => *key = sort_key.clone(),
                _ => {
                    return Err(Error::usage(
                        "it tells apart records whose -k keys are equal, and would scatter them \
                         over several parts; add it as a -k too, or choose from the fields of -k",
                    )
                    .about(subject));
                }
            }
        }
    }
    Ok(())
}

/// Whether records that are equal in all `sort_keys` are equal in `key`.
fn follows_from(key: &Key, sort_keys: &[Key]) -> bool {
    if let Some(path) = &key.path {
        return sort_keys.iter().any(|other| {
            let is_inside = other.path.as_ref().is_some_and(|outer| path.0.starts_with(&outer.0));
            (is_inside && is_exact(other))
                || (other.path == key.path && equality(other) == equality(key))
        });
    }
    // Each of these keeps every difference that `key` could see in the same bytes.
    let mut finer = Vec::new();
    for other in sort_keys {
        let only_folds = equality(other) == Ordering { fold_case: true, ..Ordering::default() };
        if other.span == key.span && (is_exact(other) || equality(other) == equality(key)) {
            return true;
        }
        if is_exact(other) || (only_folds && key.ordering.fold_case) {
            finer.extend(whole_fields(other.span));
        }
    }
    // A character's position may lie past its field's end, and so in any later field.
    let Span { start, end } = key.span;
    let last = match end {
        Some(end) if end.offset == 0 => end.field,
        _ => usize::MAX,
    };
    finer.sort();
    let mut next = start.field;
    for (from, to) in finer {
        if from <= next && next <= to {
            if last <= to {
                return true;
            }
            next = to + 1;
        }
    }
    false
}

/// The first and last of the fields that `span` holds in full.
fn whole_fields(Span { start, end }: Span) -> Option<(usize, usize)> {
    let first = start.field + usize::from(start.offset > 0 || start.skip_blanks);
    match end {
        None => Some((first, usize::MAX)),
        Some(end) if end.offset == 0 => Some((first, end.field)),
        Some(end) => Some((first, end.field.checked_sub(1)?)),
    }
}

fn without_flags(mut span: Span) -> Span {
    span.start.skip_blanks = false;
    if let Some(end) = &mut span.end {
        end.skip_blanks = false;
    }
    span
}

/// The flags that decide which values are equal.
fn equality(key: &Key) -> Ordering {
    let kind = match key.ordering.kind {
        OrderKind::Random => OrderKind::Bytes,
        kind => kind,
    };
    Ordering { kind, reverse: false, ..key.ordering }
}

/// Whether only the same bytes are equal.
fn is_exact(key: &Key) -> bool {
    equality(key) == Ordering::default()
}
