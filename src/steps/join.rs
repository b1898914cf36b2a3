//! `join`: the rows of two inputs that share a key.

use std::{ffi::OsString, slice};

use clap::{Args, ValueEnum};
use plimsoll_common::{
    Error, Result,
    input::{InputSpec, RecordForm},
    keyed::{JoinKind, JoinSpec, KeyedAction, Payload, Side},
    keys::{Key, Span},
    pipeline::Step,
    step::{OutputSpec, Reducer},
};

use super::{
    inner,
    verb::{Place, Verb},
};
use crate::args::{KeyArgs, StepArgs};

/// A wider range in one `-k` is surely a mistake, and each of its fields becomes a key.
const MAX_RANGE_FIELDS: usize = 1000;

#[derive(Args, Clone, Debug, Default)]
#[command(mut_arg("keys", |flag| flag.help("A field of the key, on both sides; repeatable [default: 1]")))]
pub struct Join {
    /// The left and the right input: each a file, folder, glob or URL, or - for standard input
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<OsString>,

    #[command(flatten)]
    pub keys: KeyArgs,

    /// A field of the left input's key; repeatable
    #[arg(short = '1', long = "left-key", value_name = "KEY")]
    pub left_keys: Vec<OsString>,

    /// A field of the right input's key; repeatable
    #[arg(short = '2', long = "right-key", value_name = "KEY")]
    pub right_keys: Vec<OsString>,

    /// Which rows to write [default: inner]
    #[arg(long, value_name = "KIND")]
    pub how: Option<How>,

    /// Write to this file, which appears only when complete
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<OsString>,

    #[command(flatten)]
    pub step: StepArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum How {
    /// Each pair of rows with equal keys
    Inner,
    /// Also the left rows without a match
    Left,
    /// Also the right rows without a match
    Right,
    /// Also the rows of both sides without a match
    Full,
    /// The left records that have a match, unchanged
    Semi,
    /// The left records that have no match, unchanged
    Anti,
}

impl Verb for Join {
    const NAME: &str = "join";
    const ABOUT: &str = "Join two inputs by key; neither needs to be sorted";

    fn steps(&self, place: &Place) -> Result<Vec<Step>> {
        let count = place.from.len() + self.inputs.len();
        if count != 2 {
            return Err(Error::usage(format_args!(
                "join takes two inputs, the left and the right, and has {count}; \
                 for several files on one side, name their folder or put a glob in quotes"
            )));
        }
        if self.inputs == ["-", "-"] {
            return Err(Error::usage("only one side can be standard input"));
        }
        let has_own_keys = !self.left_keys.is_empty() || !self.right_keys.is_empty();
        if has_own_keys && !self.keys.keys.is_empty() {
            return Err(Error::usage("give the key with -k, or with -1 and -2, but not both"));
        }
        let (left, output) = self.read_side(place, Side::Left)?;
        let (right, _) = self.read_side(place, Side::Right)?;
        check_comparable(&left, &right)?;

        let join = Reducer::Join(Box::new(JoinSpec {
            kind: self.kind(),
            is_separator_given: self.keys.field_separator.is_some(),
            ..JoinSpec::default()
        }));
        let spec = inner::loading_spec(KeyedAction::Forward, Some(join), output, &self.step);
        let last = inner::step(place.name.clone(), &[&right, &left], spec);
        Ok(vec![left, right, last])
    }
}

impl Join {
    fn kind(&self) -> JoinKind {
        match self.how {
            None | Some(How::Inner) => JoinKind::Inner,
            Some(How::Left) => JoinKind::Left,
            Some(How::Right) => JoinKind::Right,
            Some(How::Full) => JoinKind::Full,
            Some(How::Semi) => JoinKind::Semi,
            Some(How::Anti) => JoinKind::Anti,
        }
    }

    /// The steps in `from` come before the inputs, as for every verb.
    fn read_side(&self, place: &Place, side: Side) -> Result<(Step, OutputSpec)> {
        let (position, role, own_keys) = match side {
            Side::Left => (0, "left", &self.left_keys),
            Side::Right => (1, "right", &self.right_keys),
        };
        let from = Vec::from_iter(place.from.get(position).cloned());
        let input = match position.checked_sub(place.from.len()) {
            Some(position) => place.input(slice::from_ref(&self.inputs[position])),
            None => InputSpec::default(),
        };
        let mut args = self.keys.clone();
        args.keys.extend_from_slice(own_keys);
        if args.keys.is_empty() {
            args.keys.push("1".into());
        }
        let mut keys = KeyArgs::parse(&args.fields(), &args.keys)?.unwrap_or_default();
        keys.keys = single_fields(&keys.keys)?;

        let output = self.step.output(place.stream(self.output.as_ref()));
        let payload = Payload::JoinRow(side, self.kind());
        let spec = inner::storing_spec(input, keys, payload, output, &self.step);
        let mut spec = args.with_record_form(spec, &self.step.records)?;
        let InputSpec { form, index, table, .. } = &mut spec.input;
        let is_csv = matches!(form, RecordForm::Csv(_));
        let has_rows = is_csv || matches!(form, RecordForm::Lines | RecordForm::Delimited(_));
        if index.is_some() || !(has_rows || self.kind().is_filter()) {
            return Err(Error::usage(
                "join reads no indexed data, and except with --how semi or anti it needs rows: \
                 lines, CSV, or records that end in a --record-delimiter",
            ));
        }
        // Rows that are lined up with blanks could not be put together again.
        table.follows_header &= is_csv;
        Ok(inner::storing_step(&Place { from, ..place.clone() }, role, spec))
    }
}

/// Makes each key one whole field: `2` is that field alone, and `2,3` is two keys.
fn single_fields(keys: &[Key]) -> Result<Vec<Key>> {
    let mut singles = Vec::new();
    for key in keys {
        let Span { start, end } = key.span;
        let end = end.unwrap_or(start);
        let more_fields = end.field.checked_sub(start.field);
        if start.offset > 0 || end.offset > 0 || more_fields.is_none_or(|it| it >= MAX_RANGE_FIELDS)
        {
            return Err(Error::usage("a join's key is made of whole fields, such as 2 or 2,3"));
        }
        for field in start.field..=end.field {
            let mut span = Span::fields(field, field);
            span.start.skip_blanks = start.skip_blanks;
            singles.push(Key { span, ..key.clone() });
        }
    }
    Ok(singles)
}

fn check_comparable(left: &Step, right: &Step) -> Result<()> {
    let orderings = |step: &Step| -> Vec<_> {
        let keys = step.spec.shuffle.iter().flat_map(|shuffle| &shuffle.keys.keys);
        keys.map(|key| key.ordering).collect()
    };
    if orderings(left) == orderings(right) {
        return Ok(());
    }
    Err(Error::usage("the keys of -1 and -2 must have as many fields, with the same flags"))
}
