//! What Slurm granted, which it need not enforce with affinity or a cgroup.

use nix::sys::resource::Resource;
use plimsoll_common::size::MIB;

use super::ulimits::soft_limit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Grant {
    pub cores: Option<u32>,
    pub memory_bytes: Option<u64>,
}

impl Grant {
    pub fn of_this_process() -> Self {
        Self::read(|name| std::env::var(name).ok(), soft_limit(Resource::RLIMIT_RSS))
    }

    /// Under a bare `srun` no variable gives the memory; only the limit on resident size does.
    pub fn read(variable: impl Fn(&str) -> Option<String>, rss_limit: Option<u64>) -> Self {
        // Slurm writes 0 for "all that the node has".
        let number = |name| variable(name)?.trim().parse::<u64>().ok().filter(|&n| n > 0);
        let cores = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"].map(number);
        let cores = cores.into_iter().flatten().min();
        let share = |name, count: Option<u64>| Some(number(name)?.saturating_mul(count?));
        let stated = [
            number("SLURM_MEM_PER_NODE"),
            share("SLURM_MEM_PER_CPU", cores.or(Some(1))),
            share("SLURM_MEM_PER_GPU", number("SLURM_GPUS_ON_NODE")),
        ];
        let mut stated: Vec<_> =
            stated.into_iter().flatten().map(|mebibytes| mebibytes.saturating_mul(MIB)).collect();
        let enforced = rss_limit.filter(|&bytes| bytes > 0 && variable("SLURM_JOB_ID").is_some());
        // A job has one of these. Any other is inherited from the job that submitted it.
        if stated.len() > 1 && enforced.is_some() {
            stated.clear();
        }
        Self {
            cores: cores.and_then(|cores| cores.try_into().ok()),
            memory_bytes: stated.into_iter().chain(enforced).min(),
        }
    }
}
