//! The flags that shape an output folder.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use clap::Args;
use plimsoll_common::{
    Context, Error, Result,
    config::parse_positive_size,
    files::{FileShape, OutputBy},
    input::RecordForm,
    keys::{Fields, KeySpec},
    step::{Reducer, StepSpec, Target},
};

const MAX_SUFFIX_BYTES: usize = 64;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output folder")]
pub struct FolderArgs {
    /// Make -o a folder of parts of about this size before compression, in order
    #[arg(long, value_name = "SIZE", value_parser = parse_positive_size)]
    pub part_size: Option<u64>,

    /// Make -o a folder with a folder FIELD=value for each value of this field of the output
    #[arg(long, value_name = "FIELD")]
    pub output_by: Option<OsString>,

    /// Make -o a folder of parts named part-00000STR; one such as .jsonl.zst compresses them
    #[arg(long, value_name = "STR", value_parser = suffix)]
    pub suffix: Option<String>,

    /// Replace an earlier job's output folder, once this job has succeeded
    #[arg(long)]
    pub overwrite: bool,
}

fn suffix(text: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !text.bytes().all(is_plain) || text.len() > MAX_SUFFIX_BYTES {
        return Err(Error::usage(format_args!(
            "a suffix is up to {MAX_SUFFIX_BYTES} letters, digits, -, _ and ."
        )));
    }
    if text.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit()) {
        return Err(Error::usage("it would read as part of the number; start it with . or _"));
    }
    Ok(text.to_owned())
}

impl FolderArgs {
    /// What a verb's `target` becomes under these flags.
    pub(super) fn apply(&self, target: Target) -> (Target, FileShape) {
        let by = self.output_by.as_ref().map(|name| OutputBy {
            name: name.as_bytes().to_vec(),
            field: KeySpec::whole_record(),
        });
        let shape = FileShape { part_bytes: self.part_size, by, suffix: self.suffix.clone() };
        match target {
            Target::Unwritten(_) => (target, FileShape::default()),
            Target::File(location) if shape.is_given() => {
                (Target::Folder { location, overwrite: self.overwrite }, shape)
            }
            _ => (target, shape),
        }
    }
}

/// Checks the output's shape against the step, and reads `--output-by`. `separator` is that of `-t`.
pub(super) fn complete_shape(spec: &mut StepSpec, separator: Option<&[u8]>) -> Result<()> {
    let shape = &spec.output.shape;
    if shape.is_given() && spec.output.target.location().is_none_or(|it| it.is_stdin()) {
        return Err(Error::usage(
            "--part-size, --output-by and --suffix write a folder: name it with -o",
        ));
    }
    if shape.is_given() && spec.output.indexed {
        return Err(Error::usage(
            "--index-output cannot be combined with --part-size, --output-by or --suffix",
        ));
    }
    if shape.slices_parts() && spec.output_form() == RecordForm::Whole {
        return Err(Error::usage("--part-size and --output-by cannot cut whole files apart"));
    }
    let fields = output_fields(spec, separator);
    let has_json_records = spec.writes_input_records() && spec.input.is_json;
    let may_write_json = spec.input.is_json && spec.runs_programs();
    if let Some(by) = &mut spec.output.shape.by {
        by.field = KeySpec::parse_field(fields, &by.name).context(|| "--output-by")?;
        // As with keys, a program's output is JSON if its field is given as a path.
        if has_json_records || may_write_json && by.field.unresolved_name().is_some() {
            return by.field.read_as_json(true).context(|| "--output-by");
        }
        let span = by.field.keys[0].span;
        if span.end.is_none_or(|end| end.field != span.start.field) {
            return Err(Error::usage("--output-by takes one field"));
        }
    }
    Ok(())
}

/// How the output's records are cut, unless a header shows otherwise.
fn output_fields(spec: &StepSpec, separator: Option<&[u8]>) -> Fields {
    match &spec.shuffle {
        _ if spec.input.is_json => Fields::tabs(),
        Some(shuffle) if matches!(shuffle.reducer, Reducer::Aggregate(_)) => Fields::tabs(),
        Some(shuffle) if spec.writes_input_records() => shuffle.keys.fields.clone(),
        _ => separator.map_or_else(Fields::tabs, |bytes| Fields::Separator(bytes.to_vec())),
    }
}
