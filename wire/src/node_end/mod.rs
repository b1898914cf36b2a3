//! How a task on a server reaches its planner, and the runs that other nodes hold.

mod peers;
mod planner;

pub use peers::Peers;
pub use planner::RemotePlanner;
