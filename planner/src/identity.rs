//! What must be the same for a step's finished work to be used again.
//!
//! A step has three parts, and a change to one leaves those before it as they are: its maps, its
//! reducers, and the writing of its output. Each part is a list of named hashes, so that a message
//! can say what has changed.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub maps: Vec<(Subject, u128)>,
    pub reducers: Vec<(Subject, u128)>,
    pub output: u128,
}

/// Something that a result depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    Settings,
    Reducer,
    Step(String),
    Input(String),
    /// All inputs, and their order.
    Inputs,
    ShippedFile(String),
    Script(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    Maps(Subject),
    Reducers(Subject),
    Output,
}

impl Identity {
    pub fn difference_from(&self, earlier: &Self) -> Option<Difference> {
        if let Some(subject) = first_change(&self.maps, &earlier.maps) {
            return Some(Difference::Maps(subject));
        }
        if let Some(subject) = first_change(&self.reducers, &earlier.reducers) {
            return Some(Difference::Reducers(subject));
        }
        (self.output != earlier.output).then_some(Difference::Output)
    }

    /// Stands for the records that the step makes.
    pub fn of_result(&self) -> u128 {
        hash(&(&self.maps, &self.reducers))
    }
}

fn first_change(now: &[(Subject, u128)], earlier: &[(Subject, u128)]) -> Option<Subject> {
    if now == earlier {
        return None;
    }
    let new = now.iter().find(|entry| !earlier.contains(entry));
    let gone = earlier.iter().find(|entry| !now.contains(entry));
    // A file that is gone says more than the hash of all files, which has changed with it.
    let mut subjects = new.into_iter().chain(gone).map(|(subject, _)| subject.clone());
    let first = subjects.next().unwrap_or(Subject::Settings);
    Some(if first == Subject::Inputs { subjects.next().unwrap_or(first) } else { first })
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings => write!(f, "the command has changed"),
            Self::Reducer => write!(f, "the reducer has changed"),
            Self::Step(name) => write!(f, "it reads {name}, which has changed"),
            Self::Input(path) => write!(f, "an input has changed: {path}"),
            Self::Inputs => write!(f, "an input has changed"),
            Self::ShippedFile(name) => write!(f, "a shipped file has changed: {name}"),
            Self::Script(path) => write!(f, "a program has changed: {path}"),
        }
    }
}

pub fn hash(value: &impl Serialize) -> u128 {
    xxh3_128(&postcard::to_stdvec(value).expect("specs have only known lengths"))
}
