//! Copies what a job's threads log into its record, and passes it on to wherever it would have gone.

use std::fmt::{self, Write};

use tracing::{
    Dispatch, Event, Level, Metadata, Subscriber, dispatcher,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};

/// A record has this level's messages, and finer ones only if they are shown too.
const KEPT_LEVEL: Level = Level::INFO;

pub(super) fn copying_to(keep: impl Fn(&Metadata<'_>, &str) + Send + Sync + 'static) -> Dispatch {
    let outer = dispatcher::get_default(Dispatch::clone);
    let finest = LevelFilter::current().max(KEPT_LEVEL.into());
    Dispatch::new(Tee { keep, outer, finest })
}

struct Tee<F> {
    keep: F,
    outer: Dispatch,
    finest: LevelFilter,
}

impl<F: Fn(&Metadata<'_>, &str) + 'static> Subscriber for Tee<F> {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.finest)
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= KEPT_LEVEL || self.outer.enabled(metadata)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = Line::default();
        event.record(&mut line);
        (self.keep)(event.metadata(), &line.0);
        if self.outer.enabled(event.metadata()) {
            self.outer.event(event);
        }
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.outer.new_span(span)
    }

    fn clone_span(&self, span: &Id) -> Id {
        self.outer.clone_span(span)
    }

    fn try_close(&self, span: Id) -> bool {
        self.outer.try_close(span)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        self.outer.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.outer.record_follows_from(span, follows);
    }

    fn enter(&self, span: &Id) {
        self.outer.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.outer.exit(span);
    }
}

#[derive(Default)]
struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            // Every line of a record is about the same job.
            "job" => Ok(()),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}
