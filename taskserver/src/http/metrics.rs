//! A node's status in Prometheus's text format.

use plimsoll_common::status::{NodeStatus, PoolState, PoolStatus, WaitReason};
use prometheus::{
    IntCounter, Opts, Registry, TextEncoder,
    core::{AtomicU64, GenericGaugeVec},
};

use super::Status;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(status: &Status) -> String {
    let encode = || {
        let registry = Registry::new();
        if status.nodes.is_empty() {
            collect(&Page { registry: &registry, address: None }, &status.total)?;
        }
        for node in &status.nodes {
            let page = Page { registry: &registry, address: Some(&node.address) };
            let up = [([], node.reachable.into())];
            page.gauges("node_up", "1 if the node answers on its task port.", [], up)?;
            if let Some(status) = node.status.as_ref().filter(|_| node.reachable) {
                collect(&page, status)?;
            }
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    };
    encode().expect("the names are fixed, the addresses differ, and any text is a valid label")
}

fn collect(page: &Page<'_>, status: &NodeStatus) -> prometheus::Result<()> {
    let NodeStatus { cores, memory, pools, tasks, .. } = status;
    let labels = ["node", "version", "cores_source", "memory_source"];
    let values = [&status.node, env!("CARGO_PKG_VERSION"), &cores.source, &memory.source];
    page.gauges("node_info", "The node, and what limits it.", labels, [(values, 1)])?;
    for (name, help, value) in [
        ("cores", "Cores granted to the server.", cores.total.into()),
        ("memory_bytes", "RAM granted to the server.", memory.total_bytes),
        (
            "memory_measured_bytes",
            "What the server and its programs really hold.",
            status.measured.used_bytes,
        ),
        (
            "memory_measured_peak_bytes",
            "The most that they held for the latest jobs.",
            status.measured.peak_bytes,
        ),
        ("draining", "1 while the server shuts down.", status.draining.into()),
        (
            "reload_rejected",
            "1 if the last reload was rejected.",
            status.config.reload_rejected.into(),
        ),
        ("tasks_running", "Tasks running now.", tasks.running.into()),
        ("jobs", "Jobs connected now.", status.jobs.into()),
        ("scratch_bytes", "Runs on disk now.", status.scratch_bytes),
    ] {
        page.gauges(name, help, [], [([], value)])?;
    }
    for (name, help, value) in [
        ("tasks_completed_total", "Tasks that succeeded.", tasks.completed),
        ("tasks_failed_total", "Tasks that failed.", tasks.failed),
        ("tasks_evicted_total", "Attempts stopped to free memory.", tasks.evicted),
        ("tasks_refused_total", "Times a job began to wait for memory or files.", tasks.refused),
        ("spilled_bytes_total", "Runs that had no room in memory.", status.spilled_bytes),
        (
            "scratch_written_bytes_total",
            "All that went to the scratch disk.",
            status.scratch_written_bytes,
        ),
    ] {
        page.counter(name, help, value)?;
    }

    let pools = [("buf", &pools.buf), ("shm", &pools.shm)];
    let figure = |name, help, of: fn(&PoolStatus) -> u64| {
        page.gauges(name, help, ["pool"], pools.map(|(name, pool)| ([name], of(pool))))
    };
    figure("pool_used_bytes", "What is reserved in a pool now.", |pool| pool.used_bytes)?;
    figure("pool_peak_bytes", "The most that was ever reserved in it.", |pool| pool.peak_bytes)?;
    figure("pool_low_bytes", "The mark below which scarcity ends.", |pool| pool.low_bytes)?;
    figure("pool_high_bytes", "The mark above which a pool is scarce.", |pool| pool.high_bytes)?;
    figure("pool_max_bytes", "The mark at which a pool grants nothing.", |pool| pool.max_bytes)?;
    let states = pools.into_iter().flat_map(|(name, pool)| {
        PoolState::ALL.map(|state| ([name, state.name()], u64::from(state == pool.state)))
    });
    page.gauges("pool_state", "1 for the state that a pool is in.", ["pool", "state"], states)?;
    let reasons = WaitReason::ALL.map(|it| ([it.name()], u64::from(status.waiting == Some(it))));
    page.gauges("waiting", "1 for the reason that work is waiting.", ["reason"], reasons)
}

struct Page<'a> {
    registry: &'a Registry,
    /// Tells the nodes apart, where there are several.
    address: Option<&'a str>,
}

impl Page<'_> {
    fn gauges<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([&'a str; N], u64)>,
    ) -> prometheus::Result<()> {
        let family = GenericGaugeVec::<AtomicU64>::new(self.options(name, help), &labels)?;
        for (values, value) in samples {
            family.with_label_values(&values).set(value);
        }
        self.registry.register(Box::new(family))
    }

    fn counter(&self, name: &str, help: &str, value: u64) -> prometheus::Result<()> {
        let counter = IntCounter::with_opts(self.options(name, help))?;
        counter.inc_by(value);
        self.registry.register(Box::new(counter))
    }

    fn options(&self, name: &str, help: &str) -> Opts {
        let options = Opts::new(name, help).namespace("plimsoll");
        match self.address {
            Some(address) => options.const_label("address", address),
            None => options,
        }
    }
}
