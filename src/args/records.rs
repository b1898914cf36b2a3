//! The flags that say what a record is.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use clap::{
    ArgGroup, Args,
    builder::{OsStringValueParser, RangedU64ValueParser, TypedValueParser},
};
use plimsoll_common::{
    Error, Result,
    config::parse_positive_size,
    csv::Dialect,
    input::{
        Cleaning, Decompression, HIGHEST_MAX_RECORD_BYTES, Header, IndexSpec, RecordForm, Table,
    },
    keys::{Cells, Fields},
    location::Location,
    step::{Mapper, StepSpec, Target},
};
use plimsoll_format::input::{OutputFraming, Unpack};

use super::{output::complete_shape, values::unescape};

/// One value. Spelt as `Vec<u8>`, clap would take a field for a list of numbers.
type Bytes = Vec<u8>;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Records")]
#[command(group(ArgGroup::new("form").args([
    "record_open", "record_start", "lines_per_record", "fields_per_record", "record_length", "csv",
    "whole_files", "jsonl",
])))]
pub struct RecordArgs {
    /// End records at STR rather than at line ends; escapes such as \0, \r\n and \x1e work
    #[arg(long, value_name = "STR", value_parser = bytes(), allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["record_open", "lines_per_record", "csv", "whole_files"])]
    pub record_delimiter: Option<Bytes>,

    /// A record is what stands between this marker and the next --record-close
    #[arg(long, value_name = "STR", value_parser = bytes(), allow_hyphen_values = true)]
    #[arg(requires = "record_close")]
    pub record_open: Option<Bytes>,

    /// The marker that ends a record; text outside the markers is dropped
    #[arg(long, value_name = "STR", value_parser = bytes(), allow_hyphen_values = true)]
    #[arg(requires = "record_open")]
    pub record_close: Option<Bytes>,

    /// A record begins at each line that starts with STR, such as > for FASTA
    #[arg(long, value_name = "STR", value_parser = bytes(), allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["record_delimiter", "indexes"])]
    pub record_start: Option<Bytes>,

    /// A record is N lines, such as 4 for FASTQ
    #[arg(long, value_name = "N", value_parser = count())]
    pub lines_per_record: Option<usize>,

    /// A record is N fields, each ended by the --record-delimiter, or else by -t or a tab
    #[arg(long, value_name = "N", value_parser = count())]
    pub fields_per_record: Option<usize>,

    /// A record is N bytes, followed by the --record-delimiter if there is one
    #[arg(long, value_name = "N", value_parser = count())]
    pub record_length: Option<usize>,

    /// Read CSV, with quoted separators and line breaks; the header or -t shows the separator
    #[arg(long)]
    pub csv: bool,

    /// The separator of the CSV, where -t is that of a mapper's output
    #[arg(long, value_name = "SEP", value_parser = bytes(), requires = "csv")]
    pub csv_separator: Option<Bytes>,

    /// Read JSON Lines: a field is a path such as user.id or tags.0, and values order as in jq
    #[arg(long, conflicts_with_all = [
        "record_delimiter", "header", "header_prefix", "header_to_mappers", "decimal_comma",
        "missing", "indexes",
    ])]
    pub jsonl: bool,

    /// A record is a file; each mapper process gets one, named in PLIMSOLL_INPUT_FILE
    #[arg(long, conflicts_with_all = ["header", "header_prefix", "header_to_mappers"])]
    pub whole_files: bool,

    /// Each file's first record names the columns: keys may use the names, and sort keeps it on top
    #[arg(long)]
    pub header: bool,

    /// Each file's leading lines that start with STR are its header, as with # in VCF; repeatable
    #[arg(long, value_name = "STR", value_parser = bytes(), allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["record_length", "record_open"])]
    pub header_prefix: Vec<Bytes>,

    /// Drop the first N lines of each file, such as a title above the header
    #[arg(long, value_name = "N", conflicts_with = "indexes")]
    pub skip_lines: Option<u64>,

    /// Read numbers such as 1.200,50
    #[arg(long)]
    pub decimal_comma: bool,

    /// A word that means an empty cell, such as NA; repeatable
    #[arg(long, value_name = "STR", allow_hyphen_values = true)]
    pub missing: Vec<OsString>,

    /// Start the input of every mapper process with the header
    #[arg(long)]
    pub header_to_mappers: bool,

    /// Fail at a longer record [default: 256M; at most 1G]
    #[arg(long, value_name = "SIZE", value_parser = record_size)]
    pub max_record_size: Option<u64>,

    /// Leave out, and list, each compressed file that is truncated or corrupt
    #[arg(long)]
    pub skip_bad_files: bool,

    /// Read compressed files as the bytes that they are
    #[arg(long, conflicts_with = "skip_bad_files")]
    pub no_decompress: bool,

    #[command(flatten)]
    pub index: IndexArgs,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Indexed data")]
pub struct IndexArgs {
    /// Read the chunks of the input that this file names; a glob gives one index for each input
    #[arg(long = "index", value_name = "FILE", requires = "index_fields")]
    #[arg(conflicts_with_all = ["header", "header_prefix", "header_to_mappers", "skip_bad_files"])]
    pub indexes: Vec<OsString>,

    /// The index's fields, counted from 1, that hold a chunk's byte offsets; the end is excluded
    #[arg(long, value_name = "START,END", value_delimiter = ',', value_parser = count())]
    #[arg(requires = "indexes")]
    pub index_fields: Vec<usize>,

    /// Cut the index's fields at STR rather than at tabs
    #[arg(long, value_name = "STR", value_parser = bytes(), requires = "indexes")]
    pub index_field_separator: Option<Bytes>,

    /// End the index's entries at STR rather than at line ends
    #[arg(long, value_name = "STR", value_parser = bytes(), requires = "indexes")]
    pub index_record_separator: Option<Bytes>,

    /// Turn binary records into fields, by the directives of Ruby's String#unpack, such as 'N A8 G'
    #[arg(long, value_name = "SPEC", requires = "indexes")]
    pub unpack: Option<String>,

    /// Let several tasks share the records of a large chunk
    #[arg(long, requires = "indexes")]
    pub split_chunks: bool,

    /// Write each line KEY TAB VALUE as a chunk of a data file and an entry of its index
    #[arg(long, conflicts_with = "compress")]
    pub index_output: bool,
}

fn bytes() -> impl TypedValueParser<Value = Bytes> {
    OsStringValueParser::new().try_map(|text| match unescape(&text) {
        bytes if bytes.is_empty() => Err(Error::usage("it is empty")),
        bytes => Ok(bytes),
    })
}

fn record_size(text: &str) -> Result<u64> {
    match parse_positive_size(text)? {
        bytes if bytes > HIGHEST_MAX_RECORD_BYTES => Err(Error::usage("the highest limit is 1G")),
        bytes => Ok(bytes),
    }
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1 << 30)
}

impl RecordArgs {
    /// Changes a job on lines to what the flags ask for. `separator` is that of `-t`, and
    /// `has_keys` tells whether `-k` was given.
    pub fn apply(
        &self,
        spec: &mut StepSpec,
        separator: Option<&[u8]>,
        has_keys: bool,
    ) -> Result<()> {
        self.check_separator(spec, separator)?;
        let output_separator = separator;
        let is_regrouped = spec.output.shape.by.is_some() && spec.writes_input_records();
        let (is_identity, input) = (spec.mapper == Mapper::Identity, &mut spec.input);
        if self.header_to_mappers && !matches!(spec.mapper, Mapper::Program(_)) {
            return Err(Error::usage("--header-to-mappers needs a program as --mapper"));
        }
        input.header = Header {
            skipped_lines: self.skip_lines.unwrap_or(0),
            prefixes: self.header_prefix.clone(),
            first_record: self.header || (self.header_to_mappers && self.header_prefix.is_empty()),
            to_mappers: self.header_to_mappers,
            ..Header::default()
        };
        input.index = self.index.spec(is_identity && !has_keys)?;
        let separator = self.csv_separator.as_deref().or(separator);
        input.table =
            Table { follows_header: separator.is_none(), has_keys, is_regrouped, columns: None };
        let form = self.form(separator)?;
        if form.is_some() && input.form != RecordForm::Lines {
            return Err(Error::usage("-z cannot be combined with another record form"));
        }
        if form.is_some() || input.header.is_expected() {
            // Whoever spells out LF as the delimiter means no other byte to go.
            let is_exact = self.record_delimiter.as_deref() == Some(b"\n");
            input.cleaning = if is_exact { Cleaning::None } else { Cleaning::Windows };
        }
        input.form = form.unwrap_or_else(|| input.form.clone());
        let has_lines =
            OutputFraming::of_form(&input.form).is_lines() && self.record_length.is_none();
        if self.skip_lines.is_some() && !has_lines {
            return Err(Error::usage("--skip-lines needs records that are made of lines"));
        }
        if let Some(bytes) = self.max_record_size {
            input.max_record_bytes = bytes.try_into().unwrap_or(usize::MAX);
        }
        input.skip_bad_files = self.skip_bad_files;
        if self.no_decompress {
            input.decompression = Decompression::Never;
        }
        if let (RecordForm::Csv(dialect), None, true) = (&input.form, &input.index, is_identity) {
            let fields = Fields::Csv(*dialect);
            spec.key_specs_mut().into_iter().for_each(|keys| keys.fields = fields.clone());
        }
        if self.jsonl {
            apply_json(spec, separator.is_some(), has_keys)?;
        }
        self.apply_cells(spec)?;
        spec.output.indexed = self.index.index_output;
        complete_shape(spec, output_separator)?;
        if spec.output.indexed { check_index_output(spec) } else { Ok(()) }
    }

    /// A mapper's input and output each have a separator, and one `-t` must not stand for both.
    fn check_separator(&self, spec: &StepSpec, separator: Option<&[u8]>) -> Result<()> {
        let cuts_output = matches!(spec.mapper, Mapper::Program(_)) && spec.shuffle.is_some();
        let Some(separator) = separator else { return Ok(()) };
        let problem = match &self.csv_separator {
            Some(own) if own != separator && !cuts_output => {
                "-t and --csv-separator differ, and no mapper's output is cut; give one of them"
            }
            None if self.csv && cuts_output && separator != b"\t" => {
                "with --csv and a mapper, -t could be the separator of the input or of the \
                 mapper's output; name the input's with --csv-separator, and give -t only if the \
                 mapper writes no tabs"
            }
            _ => return Ok(()),
        };
        Err(Error::usage(problem))
    }

    /// Makes keys and totals read cells strictly, in a table and wherever a flag describes them.
    fn apply_cells(&self, spec: &mut StepSpec) -> Result<()> {
        let is_described = self.decimal_comma || !self.missing.is_empty();
        if is_described && spec.shuffle.is_none() {
            return Err(Error::usage(
                "--decimal-comma and --missing are for keys and totals, and a map-only job has none",
            ));
        }
        if is_described || (spec.input.is_table() && spec.mapper == Mapper::Identity) {
            let missing = self.missing.iter().map(|word| word.as_bytes().trim_ascii().to_vec());
            let cells = Cells { decimal_comma: self.decimal_comma, missing: missing.collect() };
            for keys in spec.key_specs_mut() {
                keys.read_as(cells.clone());
            }
        }
        Ok(())
    }

    fn form(&self, separator: Option<&[u8]>) -> Result<Option<RecordForm>> {
        let delimiter = self.record_delimiter.clone();
        let unpacked = self.index.unpack.as_deref().map(str::parse::<Unpack>).transpose()?;
        let unpacked_bytes = unpacked.map(|unpack| unpack.record_bytes()).transpose()?.flatten();
        Ok(Some(if let Some(length) = self.record_length {
            RecordForm::Fixed { length, delimiter: delimiter.unwrap_or_default() }
        } else if let Some(count) = self.fields_per_record {
            let separator = separator.filter(|text| !text.is_empty()).unwrap_or(b"\t");
            RecordForm::Grouped { delimiter: delimiter.unwrap_or(separator.to_vec()), count }
        } else if let Some(count) = self.lines_per_record {
            match count {
                1 => RecordForm::Lines,
                _ => RecordForm::Grouped { delimiter: b"\n".to_vec(), count },
            }
        } else if let (Some(open), Some(close)) = (&self.record_open, &self.record_close) {
            RecordForm::Marked { open: open.clone(), close: close.clone() }
        } else if let Some(start) = &self.record_start {
            if start.contains(&b'\n') || start.contains(&b'\r') {
                return Err(Error::usage("--record-start takes the start of one line"));
            }
            RecordForm::Started(start.clone())
        } else if self.jsonl {
            RecordForm::Lines
        } else if self.csv {
            match *separator.unwrap_or(b",") {
                [separator] if !b"\"\r\n".contains(&separator) => {
                    RecordForm::Csv(Dialect::new(separator))
                }
                _ => {
                    return Err(Error::usage(
                        "with --csv, the separator must be one byte, and no quote or line end",
                    ));
                }
            }
        } else if let Some(length) =
            unpacked_bytes.filter(|&length| length > 0 && !self.whole_files)
        {
            // Binary records may hold the delimiter's bytes, so their length decides.
            RecordForm::Fixed { length, delimiter: delimiter.unwrap_or_default() }
        } else if let Some(delimiter) = delimiter {
            RecordForm::Delimited(delimiter)
        } else if self.whole_files || !self.index.indexes.is_empty() {
            RecordForm::Whole
        } else {
            return Ok(None);
        }))
    }
}

impl IndexArgs {
    fn spec(&self, entry_is_key: bool) -> Result<Option<IndexSpec>> {
        let (start, end) = match self.index_fields[..] {
            [] => return Ok(None),
            [start, end] if start != end => (start, end),
            _ => {
                return Err(Error::usage("--index-fields takes two different fields, such as 2,3"));
            }
        };
        Ok(Some(IndexSpec {
            locations: self.indexes.iter().map(Location::from).collect(),
            start_field: start - 1,
            end_field: end - 1,
            field_separator: self.index_field_separator.clone().unwrap_or(b"\t".to_vec()),
            record_separator: self.index_record_separator.clone(),
            unpack: self.unpack.clone(),
            split_chunks: self.split_chunks,
            entry_is_key,
        }))
    }
}

/// Makes keys and totals follow paths. A mapper's output is JSON too if any of them is a path.
fn apply_json(spec: &mut StepSpec, has_separator: bool, has_keys: bool) -> Result<()> {
    spec.input.is_json = true;
    let has_paths = spec.key_specs_mut().iter().any(|keys| keys.unresolved_name().is_some());
    match spec.mapper {
        Mapper::Words => return Err(Error::usage("words cannot be taken from --jsonl")),
        Mapper::Program(_) if !has_paths => return Ok(()),
        _ if has_separator => {
            return Err(Error::usage("JSON has no separator: leave out -t, and give -k a path"));
        }
        _ => {}
    }
    // The keys of the shuffle come first, and only they have a default.
    for (position, keys) in spec.key_specs_mut().into_iter().enumerate() {
        keys.read_as_json(has_keys || position > 0)?;
    }
    Ok(())
}

fn check_index_output(spec: &StepSpec) -> Result<()> {
    if spec.output.target == Target::Stdout {
        Err(Error::usage("--index-output writes two files: name the first with -o"))
    } else if spec.writes_input_records()
        && spec.input.index.is_none()
        && spec.input.form != RecordForm::Lines
    {
        Err(Error::usage("--index-output needs lines, and this job writes records of another form"))
    } else {
        Ok(())
    }
}
