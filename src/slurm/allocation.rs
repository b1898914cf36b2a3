//! The nodes that this Slurm job holds now.
//!
//! The environment does not tell: it still lists a node that has failed, and in a job submitted
//! from a job it is mixed with the parent's.

use std::{collections::BTreeMap, env, process::Command};

use plimsoll_common::{Context, Error, Result};

/// A whole job, or one component of a heterogeneous job.
pub struct Component {
    pub het_group: Option<u32>,
    /// As Slurm abbreviates them: `n[1-3]`.
    pub node_list: String,
    /// Each node's name and host. They differ where `slurm.conf` gives a `NodeAddr`.
    pub hosts: BTreeMap<String, String>,
}

pub fn components() -> Result<Vec<Component>> {
    let Ok(job) = env::var("SLURM_JOB_ID") else {
        return Err(Error::usage("--slurm needs an allocation: run it under sbatch or salloc"));
    };
    let queue = ask("squeue", &["--noheader", "--all", "--jobs", &job, "--format=%A %i %N"])?;
    let mut components = Vec::new();
    for (het_group, node_list) in own_rows(&queue, &job) {
        let hosts = hosts(node_list)?;
        components.push(Component { het_group, node_list: node_list.into(), hosts });
    }
    if components.is_empty() {
        return Err(Error::io(format_args!("the Slurm job {job} holds no nodes")));
    }
    Ok(components)
}

/// A component shows as `JOB+GROUP`. Asked for an array's id, `squeue` adds the other elements.
fn own_rows<'a>(queue: &'a str, job: &str) -> Vec<(Option<u32>, &'a str)> {
    let mut rows = Vec::new();
    for row in queue.lines() {
        let fields: Vec<_> = row.split_whitespace().collect();
        let [id, shown_id, node_list] = fields[..] else { continue };
        match shown_id.split_once('+') {
            Some((leader, group)) if leader == job || id == job => {
                rows.push((group.parse().ok(), node_list));
            }
            None if id == job => rows.push((None, node_list)),
            _ => {}
        }
    }
    rows
}

fn hosts(node_list: &str) -> Result<BTreeMap<String, String>> {
    let show = |what| ask("scontrol", &["--oneliner", "show", what, node_list]);
    let mut hosts: BTreeMap<_, _> =
        show("hostnames")?.lines().map(|name| (name.to_owned(), name.to_owned())).collect();
    // A site may hide this from its users (`PrivateData=nodes`).
    for node in show("node").unwrap_or_default().lines() {
        let field = |key| node.split(' ').find_map(|field| field.strip_prefix(key));
        if let (Some(name), Some(host)) = (field("NodeName="), field("NodeAddr=")) {
            hosts.insert(name.into(), host.into());
        }
    }
    Ok(hosts)
}

fn ask(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    // The user's own defaults could filter the job out, or ask other clusters.
    command.env_remove("SLURM_CLUSTERS");
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
            command.env_remove(name);
        }
    }
    let output = command.args(arguments).output().context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        let cause = String::from_utf8_lossy(&output.stderr);
        return Err(Error::io(format_args!("{program} failed: {}", cause.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_are_the_jobs_own_and_other_array_elements_are_not() {
        let components = own_rows("5 5+0 n1\n6 5+1 n[2-3]\n", "5");
        assert_eq!(components, [(Some(0), "n1"), (Some(1), "n[2-3]")]);
        assert_eq!(own_rows("8 7_0 n1\n7 7_2 n3\n9 7_1 n2\n", "7"), [(None, "n3")]);
        assert_eq!(own_rows("7 7 \n", "7"), []);
    }
}
