//! `sort -c`: one pass through one input, which stops at the first record out of order.

use std::{
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    process::ExitCode,
    sync::Arc,
};

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    input::{Source, Split},
    io::ReadAt,
    size::MIB,
    step::{Reducer, StepSpec, Ties},
};
use plimsoll_engine::{batch::Batch, keys::KeyEncoder, task::PathWatch};
use plimsoll_format::{
    input::{Inputs, SplitReader},
    text::Text,
};
use plimsoll_memory::Budget;
use plimsoll_planner::splits::{Feed, SplitPlan};
use plimsoll_storage::{ListOptions, Storage};

use crate::{args::JobArgs, steps::CheckReport};

const BUFFER_BYTES: usize = MIB as usize;

pub(super) fn run(mut spec: StepSpec, report: CheckReport, args: &JobArgs) -> Result<ExitCode> {
    let storage = args.shared.storage()?;
    let files = storage.list(&spec.input.locations, &ListOptions::default())?;
    if let Some(extra) = files.get(1) {
        return Err(Error::usage(format_args!("extra input {}: -c checks one", extra.location)));
    }
    let name = files.first().map(|file| file.location.0.clone()).unwrap_or_default();
    let memory = args.shared.machine(&args.shared.config()?).memory;
    let budget = Budget::standalone(0, memory.total_bytes / 2);
    let plan = SplitPlan::for_one_reader(&mut spec, files, &storage, &budget)?;
    let mut order = Order::new(&spec);
    let mut paths = PathWatch::new(&spec);
    let mut check = |split: Split, chunk: Option<Arc<dyn ReadAt>>| {
        let sources = Sources { storage: &storage, chunk };
        let mut reader =
            SplitReader::new(&spec.input, &split.pieces, &sources, &budget, BUFFER_BYTES)?;
        while let Some(block) = reader.next_block()? {
            let followed = block.for_each_record(|record| order.follow(record));
            // What is no number has no place in the order.
            if let Err(error) = order.keys.check_numbers(&Batch::Records(block)) {
                order.is_broken = false;
                return Err(error);
            }
            followed?;
            paths.see(&Batch::Records(block))?;
        }
        Ok(())
    };
    let read = plan.feed(&storage, &budget, BUFFER_BYTES, &mut |feed| match feed {
        Feed::ShortOfMemory => Ok(()),
        Feed::Split(split) => check(split.unpack(), None),
        Feed::Chunk { split, bytes, len, .. } => {
            check(split, Some(Arc::new(bytes[..len].to_vec())))
        }
    });
    if !order.is_broken {
        read?;
        paths.finish().check()?;
        return Ok(ExitCode::SUCCESS);
    }
    if report == CheckReport::DiagnoseFirst {
        let header_lines =
            spec.input.header.skipped_lines + plan.output_header().find_iter("\n").count() as u64;
        let place = format!(":{}: disorder: ", header_lines + order.records);
        let message = [b"sort: ", name.as_bytes(), place.as_bytes(), &order.last_record, b"\n"];
        io::stderr().write_all(&message.concat())?;
    }
    Ok(ExitCode::FAILURE)
}

struct Sources<'a> {
    storage: &'a Storage,
    chunk: Option<Arc<dyn ReadAt>>,
}

impl Inputs for Sources<'_> {
    fn open(&self, source: &Source) -> Result<Arc<dyn ReadAt>> {
        match source {
            Source::File(file) => self.storage.open(file),
            Source::Chunk { .. } => Ok(self.chunk.clone().expect("a chunk comes with its split")),
        }
    }
}

struct Order {
    keys: KeyEncoder,
    ties: Ties,
    is_strict: bool,
    key: Vec<u8>,
    last_key: Vec<u8>,
    last_record: Vec<u8>,
    records: u64,
    is_broken: bool,
}

impl Order {
    fn new(spec: &StepSpec) -> Self {
        let shuffle = spec.shuffle.as_ref().expect("a sort has a shuffle");
        Self {
            keys: KeyEncoder::new(&shuffle.keys),
            ties: shuffle.ties,
            is_strict: shuffle.reducer == Reducer::First,
            key: Vec::new(),
            last_key: Vec::new(),
            last_record: Vec::new(),
            records: 0,
            is_broken: false,
        }
    }

    /// Fails, to end the reading, if the record is out of order.
    #[inline]
    fn follow(&mut self, record: Text<'_>) -> Result<()> {
        self.key.clear();
        self.keys.encode(record, &mut self.key);
        let record = record.bytes();
        let order = self.key.cmp(&self.last_key).then_with(|| match self.ties {
            Ties::InputOrder => std::cmp::Ordering::Equal,
            Ties::Bytes => record.cmp(&self.last_record),
            Ties::ReversedBytes => self.last_record[..].cmp(record),
        });
        // No key is empty, so the first one is in order.
        self.is_broken = order.is_lt() || (self.is_strict && order.is_eq());
        self.records += 1;
        std::mem::swap(&mut self.key, &mut self.last_key);
        record.clone_into(&mut self.last_record);
        if self.is_broken { Err(Error::cancelled()) } else { Ok(()) }
    }
}
