//! The loop of a worker process: one task after another, until it is killed.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::AsFd,
    path::Path,
    sync::Arc,
};

use nix::unistd::{dup2_stdin, dup2_stdout};
use parking_lot::Mutex;
use plimsoll_common::{
    Context, Result,
    calls::{Code, Function, Grouping, WorkerSpec},
    ids::JobId,
};

use crate::{
    Language, Runner, counters,
    groups::{self, Reduction},
    protocol::{self, Fault, GREETING, Header, Kind, Replies, Reply, Report, Start, Subject},
};

/// The worker's two pipes to its task server.
pub struct Pipes {
    input: File,
    output: File,
}

impl Pipes {
    /// Takes standard input and output away from the rest of the process, so that no `print` or
    /// `input` of a user's can reach them. Call it before any code of the user's runs.
    pub fn take() -> Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let output = io::stdout().as_fd().try_clone_to_owned()?.into();
        dup2_stdin(File::open("/dev/null")?).map_err(io::Error::from)?;
        dup2_stdout(io::stderr()).map_err(io::Error::from)?;
        Ok(Self { input, output })
    }
}

pub(crate) struct Input {
    pipe: File,
    /// The current task has sent all its records.
    has_ended: bool,
}

impl Input {
    fn read(&mut self, body: &mut Vec<u8>) -> Result<Kind> {
        let mut header = [0; Header::BYTES];
        self.pipe.read_exact(&mut header)?;
        let header = Header::from_bytes(&header)?;
        body.resize(header.body_bytes, 0);
        self.pipe.read_exact(body)?;
        self.has_ended = header.kind == Kind::End;
        Ok(header.kind)
    }

    /// Returns false, and leaves `frame` empty, once the task has no more.
    pub fn read_frame(&mut self, frame: &mut Vec<u8>) -> Result<bool> {
        if self.has_ended {
            frame.clear();
            return Ok(false);
        }
        Ok(self.read(frame)? == Kind::Records)
    }
}

/// Returns only with the error that has broken the pipes.
pub fn serve<L: Language>(language: &L, Pipes { input, mut output }: Pipes) -> Result<()> {
    output.write_all(GREETING)?;
    let input = Arc::new(Mutex::new(Input { pipe: input, has_ended: false }));
    let mut library = Library::<L> { job: None, functions: Vec::new() };
    let mut replies = |reply: Reply<'_>| match reply {
        Reply::Records { bytes, count } => send(&mut output, Kind::Records, bytes, count),
        Reply::Report(report) => send(&mut output, Kind::Report, &protocol::encode(&report), 0),
    };
    loop {
        let mut body = Vec::new();
        // After a failure, the rest of that task's messages come first.
        while input.lock().read(&mut body)? != Kind::Start {}
        let start: Start = protocol::decode(&body)?;
        let done = run_task(language, &start, &mut library, &input, &mut replies);
        language.flush();
        let counters = counters::replace(BTreeMap::new());
        replies(Reply::Report(match done {
            Ok(()) => Report::Done { counters },
            Err(error) => Report::Failed(Fault { error, subject: Subject::Unknown }),
        }))?;
    }
}

fn run_task<L: Language>(
    language: &L,
    Start { job, chain, grouping, assignment, job_folder }: &Start,
    library: &mut Library<L>,
    input: &Arc<Mutex<Input>>,
    replies: &mut Replies<'_>,
) -> Result<()> {
    let job_folder = Path::new(job_folder);
    let worker = chain.worker.as_ref().ok_or_else(protocol::garbled)?;
    library.begin_task(language, *job, worker, job_folder)?;
    let mut load = |function: &Function| library.load(language, &function.code, job_folder);
    let mut runner = Runner::new(language, chain, assignment, &mut load)?;
    let reduction = match grouping {
        Some(Grouping::Fold(function)) => Some(Reduction::Fold(load(function)?)),
        Some(Grouping::Function(function)) => Some(Reduction::Function(load(function)?)),
        _ => None,
    };
    if let Some(reduction) = reduction {
        groups::reduce(language, &reduction, input, &mut runner, replies)?;
    } else {
        let mut frame = Vec::new();
        while input.lock().read_frame(&mut frame)? {
            runner.feed(&frame, replies)?;
        }
    }
    runner.finish(replies)
}

fn send(pipe: &mut File, kind: Kind, body: &[u8], records: u64) -> Result<()> {
    pipe.write_all(&Header::of(kind, body, records).to_bytes())?;
    Ok(pipe.write_all(body)?)
}

/// The functions that a worker has loaded. Each job gets its own, so that what one job's functions
/// have stored in their variables does not reach the next.
struct Library<L: Language> {
    job: Option<JobId>,
    functions: Vec<(Code, L::Function)>,
}

impl<L: Language> Library<L> {
    fn begin_task(
        &mut self,
        language: &L,
        job: JobId,
        worker: &WorkerSpec,
        job_folder: &Path,
    ) -> Result<()> {
        if std::env::set_current_dir(&worker.folder).is_err() {
            std::env::set_current_dir(job_folder).context(|| job_folder.display())?;
        }
        if self.job != Some(job) {
            self.functions.clear();
            language.prepare(&read_code(&worker.setup, job_folder)?)?;
            self.job = Some(job);
        }
        Ok(())
    }

    fn load(&mut self, language: &L, code: &Code, job_folder: &Path) -> Result<L::Function> {
        if let Some((_, function)) = self.functions.iter().find(|(known, _)| known == code) {
            return Ok(function.clone());
        }
        let function = language.load(&read_code(code, job_folder)?)?;
        self.functions.push((code.clone(), function.clone()));
        Ok(function)
    }
}

fn read_code(code: &Code, job_folder: &Path) -> Result<Arc<[u8]>> {
    match code {
        Code::Inline(bytes) => Ok(bytes.clone()),
        Code::File(path) => Ok(fs::read(job_folder.join(path)).context(|| path.display())?.into()),
    }
}
