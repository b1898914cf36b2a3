//! The `srun` command that gives each node of a component one server with the node's whole grant.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use plimsoll_common::Result;

use super::allocation::Component;
use crate::args::SharedArgs;

/// How the names start of the variables that `srun` takes as options (srun(1), "Input environment
/// variables"). They describe the user's own tasks, or those of a job that submitted this one. They
/// would give a server one task's share, divert its streams, or clash with the options below.
const OPTION_VARIABLES: &[&str] = &[
    // Cores
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_CPU_BIND",
    "SLURM_CORE_SPEC",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_HINT",
    "SLURM_THREAD_SPEC",
    "SLURM_THREADS_PER_CORE",
    // Memory and devices. A step that asks for none gets all of the job's.
    "SLURM_MEM_",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_GRES",
    "SLURM_STEP_GRES",
    "SLURM_TRES_",
    // Placement
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_CLUSTERS",
    "SLURM_CONSTRAINT",
    "SLURM_DIST",
    "SLURM_HOSTFILE",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    // The command, its streams and its lifetime
    "SLURM_BCAST",
    "SLURM_DEBUG",
    "SRUN_DEBUG",
    "SLURM_IMMEDIATE",
    "SLURM_LABELIO",
    "SLURM_REMOTE_CWD",
    "SLURM_WORKING_DIR",
    "SLURM_SIGNAL",
    "SLURM_SRUN_MULTI",
    "SLURM_STD",
    "SRUN_ERROR",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SLURM_TIMELIMIT",
    "SLURM_UNBUFFEREDIO",
];

pub fn command(component: &Component, shared: &SharedArgs) -> Result<Command> {
    let mut srun = Command::new("srun");
    if let Some(group) = component.het_group {
        srun.arg(format!("--het-group={group}"));
    }
    let nodes = component.hosts.len();
    srun.arg(format!("--nodelist={}", component.node_list));
    srun.args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    srun.args(["--ntasks-per-node=1", "--whole", "--overlap", "--cpu-bind=none", "--mpi=none"]);
    // Losing one server must not end the others.
    srun.args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]);
    srun.args(["--job-name=plimsoll", "--export=ALL", "--input=all", "--quiet"]);
    srun.arg(plimsoll_worker::executable_path()?).arg(super::NODE_VERB).args(shared.for_servers());

    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_option = OPTION_VARIABLES.iter().any(|start| name.starts_with(start));
        let describes_components = name.starts_with("SLURM_") && name.contains("_HET_");
        if is_option || describes_components && component.het_group.is_none() {
            srun.env_remove(name);
        }
    }
    // Ctrl-C is for the planner, which needs its servers while it saves its work.
    srun.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(srun)
}
