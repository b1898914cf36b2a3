//! The server's end of the task port.

mod hosted;
mod listener;
mod requests;
