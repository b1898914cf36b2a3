//! The totals of `count`. Their order on the command line is that of the columns.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use clap::{
    Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, builder::BoolishValueParser,
    value_parser,
};
use plimsoll_common::{
    Context, Error, Result,
    keys::{Fields, KeySpec},
    totals::{MAX_TOTALS, Total, TotalKind},
};

/// Each total and the field that it reads. None at all means a count.
#[derive(Clone, Debug, Default)]
pub struct TotalArgs(pub Vec<(TotalKind, Option<OsString>)>);

impl TotalArgs {
    pub fn has_fields(&self) -> bool {
        self.0.iter().any(|(_, field)| field.is_some())
    }

    pub fn parse(&self, fields: &Fields) -> Result<Vec<Total>> {
        if self.0.len() > MAX_TOTALS {
            return Err(Error::usage(format_args!("there can be {MAX_TOTALS} totals at most")));
        }
        let mut totals = Vec::new();
        for (kind, text) in &self.0 {
            let field =
                text.as_ref().map(|text| KeySpec::parse_field(fields.clone(), text.as_bytes()));
            let field = field.transpose().context(|| format!("--{}", kind.name()))?;
            totals.push(Total { kind: *kind, field });
        }
        if totals.is_empty() {
            totals.push(Total { kind: TotalKind::Count, field: None });
        }
        Ok(totals)
    }
}

fn flag(kind: TotalKind) -> Arg {
    let help = match kind {
        TotalKind::Count => "Count the records of each key [default without other totals]",
        TotalKind::Sum => "Total this field exactly; totals repeat, and print in the order given",
        TotalKind::Min => "The least number in this field",
        TotalKind::Max => "The greatest number in this field",
        TotalKind::Mean => "The mean of this field",
        TotalKind::Distinct => "How many different values this field has",
    };
    let flag = Arg::new(kind.name()).long(kind.name()).help(help).action(ArgAction::Append);
    if kind != TotalKind::Count {
        return flag.value_name("FIELD").value_parser(value_parser!(OsString));
    }
    // Only a flag with a value has a position for each time that it is given.
    flag.num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .hide_possible_values(true)
        .value_parser(BoolishValueParser::new())
}

impl Args for TotalArgs {
    fn augment_args(command: Command) -> Command {
        command.args(TotalKind::ALL.map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TotalArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut totals = Vec::new();
        for kind in TotalKind::ALL {
            let positions = matches.indices_of(kind.name()).into_iter().flatten();
            if kind == TotalKind::Count {
                let switches = matches.get_many::<bool>(kind.name()).into_iter().flatten();
                let given = positions.zip(switches).filter(|(_, is_on)| **is_on);
                totals.extend(given.map(|(position, _)| (position, kind, None)));
            } else {
                let fields = matches.get_many::<OsString>(kind.name()).into_iter().flatten();
                let given = positions.zip(fields.cloned());
                totals.extend(given.map(|(position, field)| (position, kind, Some(field))));
            }
        }
        totals.sort_by_key(|(position, ..)| *position);
        Ok(Self(totals.into_iter().map(|(_, kind, field)| (kind, field)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
