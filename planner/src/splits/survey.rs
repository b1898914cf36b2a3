//! The planner's own reading of the inputs.

use std::{io, sync::Arc, thread};

use plimsoll_common::{
    Error, ErrorKind, Result,
    file_list::FileList,
    input::{Decompression, InputSpec, RecordForm},
    io::ReadAt,
    location::InputFile,
    parallel,
};
use plimsoll_format::{
    codec::{Codec, Detection, HEAD_BYTES},
    input::{Cursor, STEP_BYTES, naming},
};
use plimsoll_memory::Budget;
use plimsoll_storage::Storage;

/// More would not be faster, and each holds a buffer and a descriptor.
const MAX_THREADS: usize = 16;

pub(super) struct Survey<'a> {
    pub input: &'a InputSpec,
    pub storage: &'a Storage,
    pub budget: &'a Budget,
}

impl<'a> Survey<'a> {
    pub fn new(input: &'a InputSpec, storage: &'a Storage, budget: &'a Budget) -> Self {
        Self { input, storage, budget }
    }

    pub fn threads(&self) -> usize {
        let room = self.budget.pool().ledger().marks().max / (16 << 20);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        cores.min(room.clamp(1, MAX_THREADS as u64) as usize)
    }

    /// Does `work` for each item, on several threads. The results are in order.
    pub fn each<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        parallel::map(items, if items.len() > 1 { self.threads() } else { 1 }, work)
    }

    /// Like [`Self::each`], where neighbouring files share one cursor.
    pub fn each_file<R: Send>(
        &self,
        files: &FileList,
        work: impl Fn(&mut Cursor, &InputFile) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let batch_size = (files.len() / 256).max(1);
        let firsts: Vec<_> = (0..files.len()).step_by(batch_size).collect();
        let results = self.each(&firsts, |&first| {
            let mut cursor = self.cursor()?;
            let one = |file: InputFile| work(&mut cursor, &file).map_err(naming(&file.location));
            files.iter_from(first).take(batch_size).map(one).collect::<Result<Vec<R>>>()
        });
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    pub fn cursor(&self) -> Result<Cursor> {
        Cursor::new(self.input, self.budget, STEP_BYTES)
    }

    /// Puts `cursor` at the top of a file that has a size, and tells whether it is compressed.
    pub fn open(&self, cursor: &mut Cursor, file: &InputFile) -> Result<bool> {
        cursor.open_file(self.storage.open(file)?, file, self.input.decompression, 4 << 10)
    }

    pub fn is_named_compressed(&self, file: &InputFile) -> bool {
        self.input.decompression != Decompression::Never
            && Codec::of_extension(&file.location).is_some()
    }

    /// Also refuses a format that cannot be read, before the file is cut up.
    pub fn is_compressed(&self, file: &InputFile) -> Result<bool> {
        let rule = self.input.decompression;
        if rule == Decompression::Never || self.is_named_compressed(file) {
            return Ok(self.is_named_compressed(file));
        }
        let (data, mut head): (Arc<dyn ReadAt>, _) = (self.storage.open(file)?, [0; HEAD_BYTES]);
        let count = data.read_at(&mut head, 0)?;
        let is_one_record = matches!(self.input.form, RecordForm::Whole | RecordForm::Unframed);
        let detection =
            Detection { rule, seeks_records: !is_one_record && self.input.index.is_none() };
        let codec = detection.codec(&file.location, &head[..count]);
        Ok(codec.map_err(naming(&file.location))?.is_some())
    }

    /// A file is left out whole, so it is decoded to its end before any task sees a record of it.
    pub fn drop_bad_files(&self, files: &mut FileList) -> Result<Vec<Error>> {
        // Indexed data is never compressed.
        if !self.input.skip_bad_files || self.input.index.is_some() {
            return Ok(Vec::new());
        }
        let faults = self.each_file(files, |cursor, file| {
            if file.size.is_none() {
                return Ok(None);
            }
            let data = self.storage.open(file)?;
            let opened = cursor.open_file(data, file, self.input.decompression, HEAD_BYTES);
            let checked = opened.and_then(|compressed| match compressed {
                true => cursor.skip_bytes_to(u64::MAX),
                false => Ok(()),
            });
            cursor.restart(Box::new(io::empty()), 0);
            match checked {
                Err(error) if error.kind() == ErrorKind::Input => {
                    self.storage.check_unchanged(file)?;
                    Ok(Some(naming(&file.location)(error)))
                }
                other => other.map(|()| None),
            }
        })?;
        if faults.iter().any(Option::is_some) {
            let good = files.iter().zip(&faults).filter(|(_, fault)| fault.is_none());
            *files = good.map(|(file, _)| file).collect();
        }
        let faults: Vec<Error> = faults.into_iter().flatten().collect();
        if files.is_empty()
            && let Some(first) = faults.first()
        {
            return Err(first.clone().with_note("--skip-bad-files has skipped every file"));
        }
        Ok(faults)
    }
}
