//! Where `tracing` events go: brief messages for a person, or a server's log.

use std::{env, fmt, io};

use clap::ValueEnum;
use tracing::{Event, Subscriber, level_filters::LevelFilter, subscriber::NoSubscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use super::streams::Messages;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

/// Warnings read as any other message of the command.
pub fn show_warnings() {
    warnings().init();
}

/// The same for one thread of a user's program, unless that has a subscriber of its own.
pub fn with_warnings_shown<T>(work: impl FnOnce() -> T) -> T {
    if tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>()) {
        tracing::subscriber::with_default(warnings(), work)
    } else {
        work()
    }
}

fn warnings() -> impl Subscriber + Send + Sync {
    let builder = tracing_subscriber::fmt().with_max_level(level(LevelFilter::WARN));
    builder.log_internal_errors(false).with_writer(|| Messages).event_format(Brief).finish()
}

pub fn start_server_log(format: LogFormat) {
    let builder = tracing_subscriber::fmt().with_max_level(level(LevelFilter::INFO));
    let builder = builder.log_internal_errors(false).with_writer(io::stderr).with_target(false);
    match format {
        LogFormat::Text => builder.init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}

fn level(default: LevelFilter) -> LevelFilter {
    let chosen = env::var("PLIMSOLL_LOG").ok().filter(|level| !level.is_empty());
    chosen.and_then(|level| level.parse().ok()).unwrap_or(default)
}

struct Brief;

impl<S, N> FormatEvent<S, N> for Brief
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(line, "plimsoll: ")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
