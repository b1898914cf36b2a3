//! The table that `count` prints: its totals, their names and its format.

use serde::{Deserialize, Serialize};

use crate::{
    csv,
    keys::{Key, KeySpec},
    step::{Aggregate, Mapper, Reducer, StepSpec},
};

pub const MAX_TOTALS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// From 1 to [`MAX_TOTALS`].
    pub columns: Vec<Total>,
    /// Keeps so many keys, those with the largest first total.
    pub top: Option<u64>,
    pub format: TableFormat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub kind: TotalKind,
    /// Every kind but a count reads one field.
    pub field: Option<KeySpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TotalKind {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Distinct,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableFormat {
    #[default]
    Tsv,
    Csv,
    Jsonl,
}

impl TotalKind {
    pub const ALL: [Self; 6] =
        [Self::Count, Self::Sum, Self::Min, Self::Max, Self::Mean, Self::Distinct];

    /// Its flag, and how the name of its column starts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Mean => "mean",
            Self::Distinct => "distinct",
        }
    }
}

impl Totals {
    pub fn of(spec: &StepSpec) -> Option<&Self> {
        match &spec.shuffle.as_ref()?.reducer {
            Reducer::Aggregate(Aggregate::Table(totals)) => Some(totals),
            _ => None,
        }
    }

    /// A name for each key of the planned step and then for each total, all different.
    pub fn names(&self, spec: &StepSpec) -> Vec<String> {
        let mut names = Vec::new();
        for key in spec.shuffle.iter().flat_map(|shuffle| &shuffle.keys.keys) {
            let name = match field_name(spec, key) {
                _ if spec.mapper == Mapper::Words => "word".into(),
                FieldName::Name(name) => name,
                FieldName::Number(number) => format!("field_{number}"),
                FieldName::None => "key".into(),
            };
            push_unique(name, &mut names);
        }
        for total in &self.columns {
            let kind = total.kind.name();
            let name = match total.field.as_ref().map(|field| field_name(spec, &field.keys[0])) {
                Some(FieldName::Name(name)) => format!("{kind}_{name}"),
                Some(FieldName::Number(number)) => format!("{kind}_{number}"),
                Some(FieldName::None) | None => kind.into(),
            };
            push_unique(name, &mut names);
        }
        names
    }

    /// The row of names that goes on top of the output, if its format has one.
    pub fn header(&self, spec: &StepSpec) -> Vec<u8> {
        let mut header = Vec::new();
        if self.format == TableFormat::Csv {
            for name in self.names(spec) {
                csv::write_value(name.as_bytes(), &mut header);
                header.push(b',');
            }
            header.pop();
            header.push(b'\n');
        }
        header
    }
}

enum FieldName {
    Name(String),
    /// Counted from 1.
    Number(usize),
    /// The key is several fields, or the whole record.
    None,
}

fn field_name(spec: &StepSpec, key: &Key) -> FieldName {
    if let Some(path) = &key.path {
        let names: Vec<_> = path.0.iter().map(|segment| segment.name.as_str()).collect();
        return if names.is_empty() { FieldName::None } else { FieldName::Name(names.join(".")) };
    }
    let names = spec.input.table.columns.as_ref().map_or(&[][..], |columns| &columns.names);
    let field = key.span.start.field;
    match names.get(field) {
        _ if !key.span.end.map_or(field + 1 == names.len(), |end| end.field == field) => {
            FieldName::None
        }
        Some(name) if !name.is_empty() => FieldName::Name(String::from_utf8_lossy(name).into()),
        _ => FieldName::Number(field + 1),
    }
}

fn push_unique(name: String, names: &mut Vec<String>) {
    let (mut unique, mut number) = (name.clone(), 1);
    while names.contains(&unique) {
        number += 1;
        unique = format!("{name}_{number}");
    }
    names.push(unique);
}
