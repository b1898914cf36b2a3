//! Hadoop's splits, none of which spans files.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use plimsoll_common::{Result, location::InputFile, size::Size};

use super::{equal::divide, packed::Span, row::Row, survey::Survey};

/// Returns why there are so many splits.
pub(super) fn as_hadoop(
    survey: &Survey,
    row: &mut Row,
    map_tasks: u64,
    min_bytes: u64,
    block_bytes: u64,
) -> Result<String> {
    let files = row.files;
    let total: u64 = files.iter().filter_map(|file| file.size).sum();
    let bytes = (total / map_tasks.max(1)).min(block_bytes).max(min_bytes).max(1);
    let most_splits = |file: InputFile| match file.size {
        Some(size) if !survey.is_named_compressed(&file) => size.div_ceil(bytes).max(1),
        _ => 1,
    };
    row.reserve(files.iter().map(most_splits).sum())?;
    for (number, file) in files.iter().enumerate() {
        let Some(size) = file.size else {
            row.push_stream(number);
            continue;
        };
        // The last split may be a tenth larger than the others.
        let leaves_enough = |start: &u64| (size - start) as f64 / bytes as f64 > 1.1;
        let starts = (0..most_splits(file) - 1).map(|number| number * bytes);
        let cuts = starts.take_while(leaves_enough).map(|start| start + bytes).collect();
        for span in divide(survey, row, Span::new(number, 0..size), cuts)? {
            row.push_alone(span);
        }
    }
    Ok(format!("Hadoop's formula cuts each file every {}", Size(bytes)))
}

/// Returns why there are so many splits.
pub(super) fn by_records(survey: &Survey, row: &mut Row, count: u64) -> Result<String> {
    let (tasks, most_tasks) = (AtomicU64::new(0), row.most_tasks());
    // Where each split of a file ends, or `None` for a stream.
    let ends = survey.each_file(row.files, |cursor, file| {
        if file.size.is_none() || survey.open(cursor, file)? {
            return Ok(None);
        }
        cursor.read_header(&survey.input.header)?;
        let mut ends = Vec::new();
        while cursor.skip_records(count)? > 0 {
            // The rest are only counted, for the refusal.
            if tasks.fetch_add(1, Relaxed) < most_tasks {
                ends.push(cursor.position());
            }
        }
        Ok(Some(ends))
    })?;
    row.reserve(tasks.into_inner())?;
    for (number, ends) in ends.into_iter().enumerate() {
        let Some(ends) = ends else {
            row.push_stream(number);
            continue;
        };
        let mut start = 0;
        for end in ends {
            row.push_alone(Span::new(number, start..end));
            start = end;
        }
    }
    Ok(format!("{count} records to each task"))
}
