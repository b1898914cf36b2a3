//! The pipelines in a command's text, which is not run. A pipeline's stages must lie in the text,
//! in order.
//!
//! The module is private to `worker`, so it is compiled in from its file.

#![no_main]

#[path = "../../worker/src/shell/pipelines.rs"]
mod pipelines;

use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &[u8]| {
    let Some(found) = pipelines::find(text) else { return };
    for stages in found.others.iter().chain([&found.last]) {
        assert!(stages.iter().all(|stage| text.get(stage.clone()).is_some()), "{stages:?}");
        assert!(stages.windows(2).all(|pair| pair[0].end <= pair[1].start), "{stages:?}");
    }
});
