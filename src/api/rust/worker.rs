//! A Rust program, started again as a worker.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    cell::RefCell,
    env,
    fs::File,
    io::{self, Read},
    panic::{self, AssertUnwindSafe},
    process,
    rc::Rc,
    sync::OnceLock,
};

use plimsoll_common::{
    Context, Error, Result,
    calls::Booleans,
    step::{Command, ShippedFile},
};
use plimsoll_functions::{Arguments, Language, Pipes, Style, serve, value::Value};
use plimsoll_worker::executable_for_children;
use xxhash_rust::xxh3::Xxh3;

use super::closures::{self, Body, Closure, Object, Take};
use crate::api::{Session, Workers};

const ARGUMENT: &str = "--plimsoll-worker";
/// The executable's name in the job's folder on other nodes.
const SHIPPED_NAME: &str = "plimsoll-worker";

thread_local! {
    /// What the last panic on this thread said, and where.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) fn workers(session: &Session) -> Result<Workers> {
    if !crate::is_initialized() {
        return Err(Error::usage("call plimsoll::init() first in main, since workers start there"));
    }
    let own = executable_for_children()?.into_os_string();
    let (program, shipped) = if session.has_task_nodes() {
        (SHIPPED_NAME.into(), Some(ShippedFile { path: own.into(), name: SHIPPED_NAME.into() }))
    } else {
        (own, None)
    };
    let identity = executable_hash()?;
    Ok(Workers {
        command: Command::Arguments(vec![program, ARGUMENT.into()]),
        shipped,
        env: Vec::new(),
        setup: identity.to_le_bytes().into(),
        identity,
        drift: 0,
        booleans: Booleans::Lowercase,
    })
}

pub(super) fn executable_hash() -> Result<u128> {
    static HASH: OnceLock<Result<u128>> = OnceLock::new();
    let hash = || -> io::Result<u128> {
        let mut file = File::open(executable_for_children()?)?;
        let (mut hasher, mut buffer) = (Xxh3::new(), vec![0; 256 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hasher.digest128())
    };
    HASH.get_or_init(|| hash().context(|| "cannot read this program's executable")).clone()
}

pub(crate) fn is_worker() -> bool {
    env::args_os().nth(1).is_some_and(|first| first == ARGUMENT)
}

pub(crate) fn worker_main() -> ! {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // Only a panic that the worker's loop catches can be told to the job.
        if cfg!(panic = "abort") || std::thread::current().name() != Some("main") {
            return usual_hook(panic);
        }
        let mut text = format!("a closure panicked: {}", panic.payload_as_str().unwrap_or("?"));
        if let Some(location) = panic.location() {
            text += &format!("\n  at: {location}");
        }
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            text += &format!("\n{backtrace}");
        }
        PANIC.set(Some(text));
    }));
    let served = catching(|| serve(&Rust, Pipes::take()?));
    if let Err(error) = served.flatten() {
        eprintln!("plimsoll: {error}");
    }
    process::exit(1)
}

#[inline(always)]
fn catching<T>(work: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| Error::input(PANIC.take().unwrap_or("a closure panicked".into())))
}

struct Rust;

const RIGHT_KIND: &str = "each call has a closure of its own kind";

impl Language for Rust {
    type Object = Object;
    type Function = Rc<Closure>;

    fn prepare(&self, setup: &[u8]) -> Result<()> {
        if setup != executable_hash()?.to_le_bytes() {
            return Err(Error::io("the program's executable has changed since it started"));
        }
        Ok(())
    }

    fn load(&self, code: &[u8]) -> Result<Rc<Closure>> {
        closures::load(code)
    }

    #[inline(always)]
    fn decode(&self, closure: &Rc<Closure>, value: Value<'_>) -> Result<Object> {
        (closure.decode)(value)
    }

    #[inline(always)]
    fn encode(&self, object: &Object, _: Style, out: &mut Vec<u8>) -> Result<()> {
        object.encode(out)
    }

    #[inline(always)]
    fn map(&self, closure: &Rc<Closure>, record: Object) -> Result<Object> {
        let Body::Map(body) = &closure.body else { unreachable!("{RIGHT_KIND}") };
        catching(|| body(record))
    }

    #[inline(always)]
    fn select(&self, closure: &Rc<Closure>, record: &Object) -> Result<Object> {
        let Body::Select(body) = &closure.body else { unreachable!("{RIGHT_KIND}") };
        catching(|| body(record))
    }

    #[inline(always)]
    fn test(&self, closure: &Rc<Closure>, record: &Object) -> Result<bool> {
        let Body::Test(body) = &closure.body else { unreachable!("{RIGHT_KIND}") };
        catching(|| body(record))
    }

    fn fold(&self, closure: &Rc<Closure>, total: Object, value: Object) -> Result<Object> {
        let Body::Fold(body) = &closure.body else { unreachable!("{RIGHT_KIND}") };
        catching(|| body(total, value))
    }

    #[inline(always)]
    fn expand(
        &self,
        closure: &Rc<Closure>,
        arguments: Arguments<'_, Object>,
        take: &mut Take<'_>,
    ) -> Result<()> {
        let Body::Expand(body) = &closure.body else { unreachable!("{RIGHT_KIND}") };
        catching(|| body(arguments, take))?
    }

    fn flush(&self) {
        let _ = io::Write::flush(&mut io::stdout());
    }
}
