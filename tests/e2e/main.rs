//! Tests of the real binary, one module a topic. They share one executable, which links once.

mod cluster;
mod monitoring;
mod plan;
mod records;
mod serve;
mod services;
mod settings;
mod sort;
mod streaming;
pub mod support;
mod terminal;
