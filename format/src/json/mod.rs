//! JSON Lines: checks each line and finds its fields, without building a document.
//!
//! A line is accepted exactly when `serde_json` would read it as a `Value`. Of two members with
//! one name, the last counts.

mod fault;
mod names;
mod paths;
mod scanner;
#[cfg(test)]
mod tests;
mod token;
mod value;

pub use self::{
    fault::{Fault, is_one_array, one_array_error},
    scanner::Scanner,
    value::{Kind, Value, write_escaped, write_string},
};
