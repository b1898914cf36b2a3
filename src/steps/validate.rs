//! The one gate between steps and a pipeline, whoever wrote them.

use plimsoll_common::pipeline::{Pipeline, Step, StepError};

use super::compression;

/// Settles how each output is compressed, checks the steps, and puts them in order.
pub fn pipeline(mut steps: Vec<Step>) -> Result<Pipeline, StepError> {
    for step in &mut steps {
        if let Err(error) = compression::choose(&mut step.spec.output) {
            return Err(StepError::new(step, Some("output"), error));
        }
    }
    if let [only] = &steps[..]
        && only.name.is_empty()
        && only.from.is_empty()
    {
        return Ok(Pipeline::single(steps.remove(0).spec));
    }
    Pipeline::new(steps)
}
