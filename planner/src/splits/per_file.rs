//! Hadoop's splits, none of which spans files.

use plimsoll_common::{
    Result,
    input::{Piece, Split},
    location::InputFile,
    size::Size,
};

use super::{Step, equal::divide, survey::Survey};

fn alone(piece: Piece) -> Step {
    Step::Split(Split { pieces: vec![piece] })
}

pub(super) fn as_hadoop(
    survey: &Survey,
    files: &[InputFile],
    map_tasks: u64,
    min_bytes: u64,
    block_bytes: u64,
) -> Result<(Vec<Step>, String)> {
    let total: u64 = files.iter().filter_map(|file| file.size).sum();
    let bytes = (total / map_tasks.max(1)).min(block_bytes).max(min_bytes).max(1);
    let mut steps = Vec::new();
    for file in files {
        let Some(size) = file.size else {
            steps.push(Step::Stream(file.clone()));
            continue;
        };
        // The last split may be a tenth larger than the others.
        let leaves_enough = |start: &u64| (size - start) as f64 / bytes as f64 > 1.1;
        let starts = (0..).map(|number| number * bytes).take_while(leaves_enough);
        let cuts = starts.map(|start| start + bytes).collect();
        steps.extend(divide(survey, Piece::of_file(file, 0..size), cuts)?.into_iter().map(alone));
    }
    Ok((steps, format!("Hadoop's formula cuts each file every {}", Size(bytes))))
}

pub(super) fn by_records(
    survey: &Survey,
    files: &[InputFile],
    count: u64,
) -> Result<(Vec<Step>, String)> {
    let steps = survey.each_file(files, |cursor, file| {
        if file.size.is_none() || survey.open(cursor, file)? {
            return Ok(vec![Step::Stream(file.clone())]);
        }
        cursor.read_header(&survey.input.header)?;
        let (mut steps, mut start) = (Vec::new(), 0);
        while cursor.skip_records(count)? > 0 {
            steps.push(alone(Piece::of_file(file, start..cursor.position())));
            start = cursor.position();
        }
        Ok(steps)
    })?;
    Ok((steps.into_iter().flatten().collect(), format!("{count} records to each task")))
}
