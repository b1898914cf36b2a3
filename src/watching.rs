//! What the flags under "Watching" ask for: the live page, the report and the summary file.

use std::{
    env,
    net::TcpListener,
    path::PathBuf,
    sync::mpsc::{self, Receiver},
};

use plimsoll_common::{
    Error, ErrorKind, Result,
    history::now_ms,
    pipeline::Pipeline,
    progress::{JobState, JobStatus},
};
use plimsoll_planner::{
    Job, JobOptions,
    record::{JobAccount, shell_text},
};
use plimsoll_taskserver::{
    Server,
    http::{self, ClusterView, StatusPort},
};

use crate::{
    args::{JobArgs, listen},
    report,
    side_file::{self, Kind, SideFile},
    summary_file, terminal,
};

pub struct Watchers<'a> {
    args: &'a JobArgs,
    report: Option<SideFile<'a>>,
    summary: Option<SideFile<'a>>,
    port: Option<StatusPort>,
    cluster: Option<ClusterView>,
    accounts: Option<Receiver<JobAccount>>,
}

impl<'a> Watchers<'a> {
    /// Fails unless each file can be written, and at no loss.
    pub fn claim(pipeline: &Pipeline, args: &'a JobArgs) -> Result<Self> {
        side_file::check_distinct(&[
            ("--rejects", &args.rejects),
            ("--report", &args.report),
            ("--summary", &args.summary),
        ])?;
        // A replay repeats the job's whole command, and must not replace what the job wrote.
        let claim = |flag, path: &'a Option<PathBuf>, kind: &'a Kind| {
            let path = path.as_deref().filter(|_| args.replay.is_none());
            path.map(|path| SideFile::about_job(flag, path, kind, pipeline)).transpose()
        };
        Ok(Self {
            args,
            report: claim("--report", &args.report, &report::KIND)?,
            summary: claim("--summary", &args.summary, &summary_file::KIND)?,
            port: None,
            cluster: None,
            accounts: None,
        })
    }

    /// Asks to hear how the job ends, and opens the status port.
    pub fn attach(&mut self, options: &mut JobOptions, server: &Server) -> Result<()> {
        if self.report.is_some() || self.summary.is_some() || self.args.status_listen.is_some() {
            let (sender, accounts) = mpsc::channel();
            (options.account_to, self.accounts) = (Some(sender), Some(accounts));
        }
        let Some(address) = &self.args.status_listen else { return Ok(()) };
        let listener = listen("--status-listen", address, options.config.status_port)?;
        let announcement = announcement(&listener)?;
        self.port = Some(match options.secret.as_ref().filter(|_| !options.nodes.is_empty()) {
            Some(secret) => {
                let cluster = self.cluster.insert(ClusterView::start(&options.nodes, secret)?);
                http::serve(listener, cluster.clone())?
            }
            None => {
                server.keep_history()?;
                http::serve(listener, server.clone())?
            }
        });
        terminal::say(announcement);
        Ok(())
    }

    pub fn check_not_read_by(&mut self, job: &Job) -> Result<()> {
        let checked =
            self.report.iter().chain(&self.summary).try_for_each(|it| it.check_not_read_by(job));
        if checked.is_err() {
            (self.report, self.summary) = (None, None);
        }
        checked
    }

    pub fn show(&self, status: &JobStatus) {
        if let Some(cluster) = &self.cluster {
            cluster.show_own_job(status);
        }
    }

    /// Writes the files, and lets an open page see the end. The job's own error comes first.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        let account = self.accounts.as_ref().and_then(|accounts| accounts.try_recv().ok());
        let mut account = account.unwrap_or_else(|| self.account_of_no_job());
        let error = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Closed);
        if let Some(error) = error {
            // The command may have failed before the job, or after it.
            if matches!(account.record.status.state, JobState::Running | JobState::Succeeded) {
                account.record.status.end(JobState::Failed);
            }
            account.record.error = Some(error.to_string());
        }
        self.show(&account.record.status);

        // What a refused command finds in its output folder belongs to an earlier job.
        let is_refused = error.is_some_and(|error| error.kind() == ErrorKind::Usage)
            && account.summary.steps.is_empty();
        let report = self.report.as_ref().filter(|_| !is_refused && !account.summary.was_current);
        let summary = self.summary.as_ref().filter(|file| !is_refused || !file.is_in_output());
        let written = [
            report.map(|file| file.write(report::page(&account).as_bytes())),
            summary.map(|file| file.write(summary_file::text(&account).as_bytes())),
        ];
        if let Some(port) = &self.port {
            port.linger();
        }
        match (written.into_iter().flatten().collect::<Result<()>>(), error) {
            (Ok(()), _) => outcome,
            (Err(unwritten), None) => Err(unwritten.about("the job succeeded, but cannot write")),
            (Err(unwritten), Some(_)) => {
                tracing::warn!("cannot write {unwritten}");
                outcome
            }
        }
    }

    fn account_of_no_job(&self) -> JobAccount {
        let mut account = JobAccount::default();
        let name = self.args.name.as_ref().or(self.args.verb.as_ref());
        account.record.status.name = name.cloned().unwrap_or_default();
        account.record.status.started_ms = now_ms();
        account.record.command = shell_text(env::args_os());
        account
    }
}

pub fn announcement(listener: &TcpListener) -> Result<String, Error> {
    Ok(format!("plimsoll: status at http://{}/", listener.local_addr()?))
}
