//! Cuts a job into tasks and drives them to the end on task servers.

pub mod splits;
