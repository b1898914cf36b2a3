//! A node's status in Prometheus's text format.

use plimsoll_common::status::{NodeStatus, PoolState, PoolStatus, WaitReason};
use prometheus::{
    IntCounter, Opts, Registry, TextEncoder,
    core::{AtomicU64, GenericGaugeVec},
};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(status: &NodeStatus) -> String {
    let encoded =
        collect(status).and_then(|page| TextEncoder::new().encode_to_string(&page.0.gather()));
    encoded.expect("the names are fixed, and any text is a valid label value")
}

fn collect(status: &NodeStatus) -> prometheus::Result<Page> {
    let page = Page(Registry::new());
    let NodeStatus { cores, memory, pools, tasks, .. } = status;
    let labels = ["node", "version", "cores_source", "memory_source"];
    let values = [&status.node, env!("CARGO_PKG_VERSION"), &cores.source, &memory.source];
    page.gauges("node_info", "The node, and what limits it.", labels, [(values, 1)])?;
    for (name, help, value) in [
        ("cores", "Cores granted to the server.", cores.total.into()),
        ("memory_bytes", "RAM granted to the server.", memory.total_bytes),
        ("tasks_running", "Tasks running now.", tasks.running.into()),
        ("jobs", "Jobs connected now.", status.jobs.into()),
        ("scratch_bytes", "Runs on disk now.", status.scratch_bytes),
    ] {
        page.gauges(name, help, [], [([], value)])?;
    }
    for (name, help, value) in [
        ("tasks_completed_total", "Tasks that succeeded.", tasks.completed),
        ("tasks_failed_total", "Tasks that failed.", tasks.failed),
        ("tasks_refused_total", "Tasks handed back to their planner.", tasks.refused),
        ("spilled_bytes_total", "Runs written to disk.", status.spilled_bytes),
    ] {
        page.counter(name, help, value)?;
    }

    let pools = [("buf", &pools.buf), ("shm", &pools.shm)];
    let figure = |name, help, of: fn(&PoolStatus) -> u64| {
        page.gauges(name, help, ["pool"], pools.map(|(name, pool)| ([name], of(pool))))
    };
    figure("pool_used_bytes", "What a pool holds now.", |pool| pool.used_bytes)?;
    figure("pool_peak_bytes", "The most that a pool has held.", |pool| pool.peak_bytes)?;
    figure("pool_low_bytes", "The mark below which scarcity ends.", |pool| pool.low_bytes)?;
    figure("pool_high_bytes", "The mark above which a pool is scarce.", |pool| pool.high_bytes)?;
    figure("pool_max_bytes", "The mark at which a pool grants nothing.", |pool| pool.max_bytes)?;
    let states = pools.into_iter().flat_map(|(name, pool)| {
        PoolState::ALL.map(|state| ([name, state.name()], u64::from(state == pool.state)))
    });
    page.gauges("pool_state", "1 for the state that a pool is in.", ["pool", "state"], states)?;
    let reasons = WaitReason::ALL.map(|it| ([it.name()], u64::from(status.waiting == Some(it))));
    page.gauges("waiting", "1 for the reason that work is waiting.", ["reason"], reasons)?;
    Ok(page)
}

struct Page(Registry);

impl Page {
    fn gauges<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([&'a str; N], u64)>,
    ) -> prometheus::Result<()> {
        let family = GenericGaugeVec::<AtomicU64>::new(options(name, help), &labels)?;
        for (values, value) in samples {
            family.with_label_values(&values).set(value);
        }
        self.0.register(Box::new(family))
    }

    fn counter(&self, name: &str, help: &str, value: u64) -> prometheus::Result<()> {
        let counter = IntCounter::with_opts(options(name, help))?;
        counter.inc_by(value);
        self.0.register(Box::new(counter))
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("plimsoll")
}
