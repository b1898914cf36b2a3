//! Tests of the real binary, one module a topic. They share one executable, which links once.

pub mod support;
