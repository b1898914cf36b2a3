//! The keys of a configuration that do not do what they seem to.

use super::{Config, Entry, find, is_set, values::parse_factor};

/// Left empty, these mean "none", which is also their default.
const UNSET_BY_DEFAULT: [&str; 16] = [
    "cores",
    "memory",
    "nn_clustername",
    "nn_nodes",
    "mr_task_nodes",
    "mr_task_load_limit",
    "mr_task_bind",
    "mr_status_bind",
    "mr_task_tmpdir",
    "mr_shm_low",
    "mr_shm_high",
    "mr_shm_max",
    "mr_buf_low",
    "mr_buf_high",
    "mr_buf_max",
    "node_overrides",
];

const DEFAULT_FACTORS: [(&str, f64); 3] =
    [("_low_factor", 0.25), ("_high_factor", 0.5), ("_max_factor", 0.75)];

impl Config {
    /// One line for each key that has no effect.
    pub fn warnings(&self) -> Vec<String> {
        let mut layers = vec![(self.document.entries(), true)];
        layers.extend(self.overrides.iter().map(|(_, entries)| (&entries[..], false)));
        let mut warnings = Vec::new();
        for (layer, is_top_level) in layers {
            for entry in layer {
                if let Some(reason) = self.why_unused(entry, layer, is_top_level) {
                    let message = format_args!("has no effect: {reason}");
                    warnings.push(self.document.error(entry, message).to_string());
                }
            }
        }
        warnings
    }

    fn why_unused(&self, entry: &Entry, layer: &[Entry], is_top_level: bool) -> Option<String> {
        let key = entry.key.as_str();
        if !is_set(entry) {
            if key == "mr_task_tmpdir" && self.is_followed_by_tilde(entry) {
                return Some("to YAML, ~ is no value; write ~/ for the home folder".into());
            }
            let means_none = is_top_level && UNSET_BY_DEFAULT.contains(&key);
            return (!means_none).then(|| "it has no value".into());
        }
        let size_key = key.strip_suffix("_factor")?;
        let factor = entry.value.text().and_then(parse_factor).ok()?;
        // The example file holds each factor at its default, beside the size that replaces it.
        let is_default =
            DEFAULT_FACTORS.iter().any(|&(end, default)| key.ends_with(end) && factor == default);
        (find(layer, size_key).is_some() && !is_default).then(|| format!("{size_key} beats it"))
    }

    fn is_followed_by_tilde(&self, entry: &Entry) -> bool {
        let line = self.text().lines().nth(self.document.line(entry).saturating_sub(1));
        line.is_some_and(|line| line.split_whitespace().nth(1) == Some("~"))
    }
}
