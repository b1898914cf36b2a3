//! The flags that may follow any verb, and the choice of task nodes.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    sync::Once,
};

use clap::{Args, value_parser};
use plimsoll_common::{
    Context, Error, Result,
    config::{Config, MAX_CORES, parse_addresses, parse_memory},
};
use plimsoll_storage::{Storage, StorageSettings};
use plimsoll_taskserver::{
    ServerOptions,
    probe::{self, Machine, Overrides, Probe},
};
use plimsoll_wire::transport::{Secret, expand_names};

use super::environment::is_in_environment;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "This machine")]
pub struct SharedArgs {
    /// The configuration file [env: PLIMSOLL_CONFIG] [default: ~/.config/plimsoll/config.yaml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Use no more RAM than this, users' programs included, such as 512M; each of --nodes has its
    /// own limit
    #[arg(long, value_name = "SIZE", env = "PLIMSOLL_MEMORY", value_parser = parse_memory)]
    pub memory: Option<u64>,

    /// Run this many tasks at once, whatever the machine has
    #[arg(long, value_name = "N", env = "PLIMSOLL_CORES")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_CORES)))]
    pub cores: Option<u32>,

    /// Keep spilled runs, logs and shipped files here
    #[arg(long, value_name = "DIR", env = "PLIMSOLL_TMPDIR")]
    pub tmpdir: Option<PathBuf>,

    /// The cluster secret [default: ~/.config/plimsoll/secret]
    #[arg(long, value_name = "FILE", env = "PLIMSOLL_SECRET_FILE")]
    pub secret_file: Option<PathBuf>,
}

impl SharedArgs {
    pub fn config(&self) -> Result<Config> {
        static WARNED: Once = Once::new();
        let config = Config::load(self.config.as_deref())?;
        WARNED.call_once(|| {
            for warning in config.warnings() {
                tracing::warn!("{warning}");
            }
        });
        Ok(config)
    }

    /// This machine under the flags and the config.
    pub fn machine(&self, config: &Config) -> Machine {
        Probe::new(self.overrides()).machine_within(config.node_limits(&probe::node_name()))
    }

    /// The folder for this machine's scratch files.
    pub fn scratch_root(&self) -> Result<PathBuf> {
        let config = self.config()?;
        let settings = self.machine(&config).settings(&config, &probe::node_name())?;
        Ok(self.tmpdir.clone().or(settings.tmpdir).unwrap_or_else(probe::default_tmpdir))
    }

    pub fn storage(&self) -> Result<Storage> {
        Ok(Storage::new(StorageSettings::here(&self.config()?)))
    }

    pub fn overrides(&self) -> Overrides {
        Overrides { memory: self.memory, cores: self.cores }
    }

    pub fn server_options(&self, config: Config) -> ServerOptions {
        ServerOptions {
            config,
            overrides: self.overrides(),
            tmpdir: self.tmpdir.clone(),
            is_guest: false,
        }
    }

    /// The flags that a launcher hands on to the servers that it starts.
    pub fn for_servers(&self) -> Vec<OsString> {
        let memory = self.memory.map(|bytes| format!("--memory={bytes}").into());
        let cores = self.cores.map(|cores| format!("--cores={cores}").into());
        let tmpdir = self
            .tmpdir
            .iter()
            .map(|path| ["--tmpdir=".as_ref(), path.as_os_str()].join(OsStr::new("")));
        memory.into_iter().chain(cores).chain(tmpdir).collect()
    }

    pub fn secret_path(&self) -> PathBuf {
        self.secret_file.clone().unwrap_or_else(Secret::default_path)
    }

    pub fn secret(&self) -> Result<Secret> {
        let path = self.secret_path();
        if !path.exists() {
            return Err(Error::usage(format_args!(
                "the secret file {} is missing; copy the one that `plimsoll serve` made, \
                 or name it with --secret-file",
                path.display()
            )));
        }
        Secret::load(&path)
    }
}

#[derive(Args, Clone, Debug)]
pub struct NodeArgs {
    /// Use these task servers rather than those of mr_task_nodes
    #[arg(long, value_name = "HOST:PORT,...", env = "PLIMSOLL_NODES", help_heading = "Cluster")]
    nodes: Vec<String>,
}

impl NodeArgs {
    pub fn is_given(&self) -> bool {
        !self.nodes.is_empty() && !is_in_environment("PLIMSOLL_NODES")
    }

    /// Each as `host:port`. None means this process.
    pub fn addresses(&self, config: &Config) -> Result<Vec<String>> {
        Ok(expand_names(&self.as_named(config)?))
    }

    /// Without looking up whether a name stands for several nodes.
    pub fn as_named(&self, config: &Config) -> Result<Vec<String>> {
        if self.nodes.iter().all(String::is_empty) {
            return Ok(config.task_nodes.clone());
        }
        parse_addresses(self.nodes.iter().map(String::as_str), config.task_port)
            .context(|| "--nodes")
    }
}
