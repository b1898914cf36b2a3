//! How a closure gets to a worker.
//!
//! A worker is the program's own executable, so it has the closure's code. What travels is the
//! place in that executable of a function that makes the closure again, and the data that it takes.

use std::{any::Any, marker::PhantomData, rc::Rc};

use plimsoll_common::{
    Error, Result,
    calls::{Code, Function},
};
use plimsoll_functions::{Arguments, GroupRecords, value::Value};
use plimsoll_planner::identity::hash;
use smallbox::{SmallBox, smallbox, space::S8};

use super::{Record, decode::decode, encode::encode, worker::executable_hash};

/// A record of any type. A small one takes no allocation.
pub(super) struct Object {
    record: SmallBox<dyn Any, S8>,
    encode: fn(&dyn Any, &mut Vec<u8>) -> Result<()>,
}

const TYPES_AGREE: &str = "a dataset's type is that of its records";

impl Object {
    #[inline(always)]
    fn new<T: Record>(record: T) -> Self {
        let encode = |record: &dyn Any, out: &mut Vec<u8>| {
            encode(record.downcast_ref::<T>().expect(TYPES_AGREE), out)
        };
        Self { record: smallbox!(record), encode }
    }

    #[inline(always)]
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        (self.encode)(&*self.record, out)
    }

    #[inline(always)]
    fn get<T: Record>(&self) -> &T {
        self.record.downcast_ref().expect(TYPES_AGREE)
    }

    #[inline(always)]
    fn into_inner<T: Record>(self) -> T {
        self.record.downcast().map_or_else(|_| panic!("{TYPES_AGREE}"), SmallBox::into_inner)
    }
}

pub(super) type Take<'a> = dyn FnMut(Object) -> Result<()> + 'a;
type Expand = dyn Fn(Arguments<'_, Object>, &mut Take<'_>) -> Result<()>;

/// A closure, with the types of its records out of sight.
pub(super) struct Closure {
    /// Makes a record of the type that it takes.
    pub decode: fn(Value<'_>) -> Result<Object>,
    pub body: Body,
}

pub(super) enum Body {
    Map(Box<dyn Fn(Object) -> Object>),
    Select(Box<dyn Fn(&Object) -> Object>),
    Test(Box<dyn Fn(&Object) -> bool>),
    Fold(Box<dyn Fn(Object, Object) -> Object>),
    Expand(Box<Expand>),
}

/// Makes a closure again from the data that it takes.
type Loader = fn(Value<'_>) -> Result<Closure>;

/// The place that the places of loaders are counted from.
static ANCHOR: u8 = 0;

fn anchor() -> usize {
    (&raw const ANCHOR).addr()
}

fn function(loader: Loader, data: &impl Record) -> Result<Function> {
    let mut code = ((loader as usize).wrapping_sub(anchor()) as u64).to_le_bytes().to_vec();
    encode(data, &mut code)?;
    Ok(Function { identity: hash(&(executable_hash()?, &code)), code: Code::Inline(code.into()) })
}

pub(super) fn load(code: &[u8]) -> Result<Rc<Closure>> {
    let (place, data) =
        code.split_first_chunk().ok_or_else(|| Error::io("a closure is garbled"))?;
    let address = anchor().wrapping_add(u64::from_le_bytes(*place) as usize);
    // SAFETY: `function` took this distance from a `Loader`. A worker loads closures only after it
    // has found its executable to be the very one that did so, in which the distance is the same.
    let loader = unsafe { std::mem::transmute::<usize, Loader>(address) };
    loader(Value::read(data)).map(Rc::new)
}

/// Another instance of a closure of the user's.
fn conjure<F: Copy>() -> F {
    const {
        assert!(
            size_of::<F>() == 0,
            "this closure runs in another process, so it cannot capture variables; \
             pass them with map_with, flat_map_with or filter_with"
        );
    }
    // SAFETY: `F` has no bytes, and is `Copy`. The program has made one, so this is a copy of that.
    unsafe { std::mem::zeroed() }
}

fn closure<T: Record>(body: Body) -> Result<Closure> {
    Ok(Closure { decode: |value| decode::<T>(value).map(Object::new), body })
}

fn give_all<U: Record>(records: impl IntoIterator<Item = U>, take: &mut Take<'_>) -> Result<()> {
    records.into_iter().try_for_each(|record| take(Object::new(record)))
}

pub(super) fn map<D: Record, T: Record, U: Record, F: Fn(&D, T) -> U + Copy + 'static>(
    data: &D,
    _: F,
) -> Result<Function> {
    let loader: Loader = |data| {
        let (data, f) = (decode::<D>(data)?, conjure::<F>());
        closure::<T>(Body::Map(Box::new(move |record| Object::new(f(&data, record.into_inner())))))
    };
    function(loader, data)
}

pub(super) fn test<D: Record, T: Record, F: Fn(&D, &T) -> bool + Copy + 'static>(
    data: &D,
    _: F,
) -> Result<Function> {
    let loader: Loader = |data| {
        let (data, f) = (decode::<D>(data)?, conjure::<F>());
        closure::<T>(Body::Test(Box::new(move |record| f(&data, record.get()))))
    };
    function(loader, data)
}

pub(super) fn flat_map<D: Record, T: Record, I, F: Fn(&D, T) -> I + Copy + 'static>(
    data: &D,
    _: F,
) -> Result<Function>
where
    I: IntoIterator<Item: Record>,
{
    let loader: Loader = |data| {
        let (data, f) = (decode::<D>(data)?, conjure::<F>());
        closure::<T>(Body::Expand(Box::new(move |arguments, take| {
            let Arguments::Record(record) = arguments else { unreachable!("it takes one record") };
            give_all(f(&data, record.into_inner()), take)
        })))
    };
    function(loader, data)
}

pub(super) fn batches<T: Record, I, F: Fn(Vec<T>) -> I + Copy + 'static>(_: F) -> Result<Function>
where
    I: IntoIterator<Item: Record>,
{
    let loader: Loader = |_| {
        closure::<T>(Body::Expand(Box::new(|arguments, take| {
            let Arguments::Batch(batch) = arguments else { unreachable!("it takes a batch") };
            give_all(conjure::<F>()(batch.into_iter().map(Object::into_inner).collect()), take)
        })))
    };
    function(loader, &())
}

pub(super) fn select<T: Record, K: Record, F: Fn(&T) -> K + Copy + 'static>(
    _: F,
) -> Result<Function> {
    let loader: Loader = |_| {
        closure::<T>(Body::Select(Box::new(|record| Object::new(conjure::<F>()(record.get())))))
    };
    function(loader, &())
}

pub(super) fn fold<V: Record, F: Fn(V, V) -> V + Copy + 'static>(_: F) -> Result<Function> {
    let loader: Loader = |_| {
        closure::<V>(Body::Fold(Box::new(|total, value| {
            Object::new(conjure::<F>()(total.into_inner(), value.into_inner()))
        })))
    };
    function(loader, &())
}

pub(super) fn group<K: Record, T: Record, I, F: Fn(K, Group<T>) -> I + Copy + 'static>(
    _: F,
) -> Result<Function>
where
    I: IntoIterator<Item: Record>,
{
    let loader: Loader = |_| {
        closure::<T>(Body::Expand(Box::new(|arguments, take| {
            let Arguments::Group { key, records } = arguments else {
                unreachable!("it takes a group")
            };
            give_all(conjure::<F>()(decode(key)?, Group { records, of: PhantomData }), take)
        })))
    };
    function(loader, &())
}

/// The records of one key. They are read as they are asked for, so a group need not fit in memory.
pub struct Group<T> {
    records: GroupRecords,
    of: PhantomData<T>,
}

impl<T: Record> Iterator for Group<T> {
    type Item = T;

    /// A record that cannot be read ends the group, and fails the job.
    #[inline]
    fn next(&mut self) -> Option<T> {
        let record = decode(self.records.next_record().ok()??);
        record.map_err(|error| self.records.fail(error)).ok()
    }
}
