//! `sort -m` on pipes. They are read side by side into scratch files, so one writer may feed them
//! all, and each then merges as a file does, even if it is out of order.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    path::{Path, PathBuf},
    process,
    sync::mpsc,
    thread,
};

use plimsoll_common::{
    Context, Error, Result,
    ids::StepId,
    location::{InputFile, Location},
    pipeline::Pipeline,
};
use plimsoll_memory::ScratchFolder;
use plimsoll_storage::{ListOptions, Storage};
use plimsoll_taskserver::probe;

use crate::args::SharedArgs;

/// What a pipe holds by default.
const READ_BYTES: usize = 64 << 10;

/// The copies last until this is dropped.
pub struct SavedPipes {
    _folder: ScratchFolder,
    copies: Vec<(Location, PathBuf)>,
}

impl SavedPipes {
    /// Reads each pipe that a step merges to its end, and has the step read the copy in its place.
    pub fn save(pipeline: &mut Pipeline, args: &SharedArgs) -> Result<Option<Self>> {
        let mut merges: Vec<(StepId, Vec<InputFile>)> = Vec::new();
        for (id, step) in pipeline.steps() {
            if step.spec.shuffle.as_ref().is_some_and(|shuffle| shuffle.presorted) {
                let files =
                    args.storage()?.list(&step.spec.input.locations, &ListOptions::default());
                merges.push((id, files.map_err(|error| error.in_step(&step.name))?));
            }
        }
        merges.retain(|(_, files)| files.iter().any(|file| file.size.is_none()));
        if merges.is_empty() {
            return Ok(None);
        }
        let storage = args.storage()?;
        // Machines that share a tmpdir may use the same process id.
        let name = format!("pipes-{}-{}", probe::node_name(), process::id());
        let folder = ScratchFolder::new(&args.scratch_root()?, &name);
        let mut copies = Vec::new();
        let (sender, results) = mpsc::channel();
        let files = merges.iter_mut().flat_map(|(_, files)| files);
        for file in files.filter(|file| file.size.is_none()) {
            // The base name stays, as its extension may name a codec.
            let base_name = file.location.as_path().file_name().unwrap_or_default();
            let path = folder.create()?.join(copies.len().to_string()).join(base_name);
            let (storage, pipe, copy, sender) =
                (storage.clone(), file.clone(), path.clone(), sender.clone());
            // Not joined: when one fails, the others may wait for ever on their writer.
            thread::Builder::new().spawn(move || sender.send(save_one(&storage, &pipe, &copy)))?;
            copies.push((file.location.clone(), path.clone()));
            file.location = path.into();
        }
        drop(sender);
        for _ in &copies {
            results.recv().map_err(|_| Error::io("the reader of a pipe has ended early"))??;
        }
        for (id, files) in merges {
            pipeline.replace_inputs(id, files.into_iter().map(|file| file.location).collect());
        }
        Ok(Some(Self { _folder: folder, copies }))
    }

    /// Makes a message name the pipes rather than their copies.
    pub fn restore_names(&self, error: Error) -> Error {
        let mut message = error.to_string();
        for (pipe, copy) in &self.copies {
            message = message.replace(&copy.display().to_string(), &pipe.to_string());
        }
        Error::new(error.kind(), message)
    }
}

fn save_one(storage: &Storage, pipe: &InputFile, path: &Path) -> Result<()> {
    let mut reader = BufReader::with_capacity(READ_BYTES, storage.open_stream(pipe)?);
    let mut copy = || -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::create(path)?;
        io::copy(&mut reader, &mut file)?;
        // A network file system may report a failed write only now.
        Ok(nix::unistd::close(file)?)
    };
    copy().context(|| format!("copying {} to {}", pipe.location, path.display()))
}
