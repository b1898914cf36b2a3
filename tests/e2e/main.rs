//! Tests of the real binary, one module a topic. They share one executable, which links once.

mod bad_records;
mod cluster;
mod codecs;
mod count;
mod durability;
mod json;
mod large_inputs;
mod memory;
mod monitoring;
mod output;
mod plan;
mod programs;
mod records;
mod run;
mod serve;
mod services;
mod settings;
mod shaped;
mod side_files;
mod sort;
mod steps;
mod streaming;
pub mod support;
mod tables;
mod terminal;
mod totals;
mod verbs;
