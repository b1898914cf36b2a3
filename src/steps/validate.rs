//! The one gate between steps and a pipeline, whoever wrote them.

use plimsoll_common::{
    pipeline::{Pipeline, Step, StepError},
    step::{Layout, Reducer, StepSpec},
    totals::{TableFormat, Totals},
};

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
    let pipeline = Pipeline::new(steps)?;
    check_headers(&pipeline)?;
    Ok(pipeline)
}

/// A step that expects a header where there is none would lose the first row of each file.
fn check_headers(pipeline: &Pipeline) -> Result<(), StepError> {
    for (id, step) in pipeline.steps().filter(|(_, step)| step.spec.input.header.first_record) {
        for &source in pipeline.sources(id) {
            let source = pipeline.step(source);
            if let Some(remedy) = missing_header(&source.spec) {
                let message = format!(
                    "{} writes no header, so a row would be taken for one; {remedy}set \
                     header: false in this step",
                    source.name
                );
                return Err(StepError::new(step, Some("from"), message));
            }
        }
    }
    Ok(())
}

/// If the result surely has no header, how to give it one. What a program writes is not known.
fn missing_header(spec: &StepSpec) -> Option<&'static str> {
    if spec.writes_input_records() {
        let has_top =
            spec.output.target.layout() == Layout::OneFile || spec.output.shape.is_given();
        let is_dropped = spec.input.header.first_record && !has_top;
        return is_dropped.then_some("read its input here, or ");
    }
    if let Some(totals) = Totals::of(spec) {
        return (totals.format != TableFormat::Csv).then_some("give it output-format: csv, or ");
    }
    let aggregates = spec.shuffle.iter().any(|it| matches!(it.reducer, Reducer::Aggregate(_)));
    (aggregates || !spec.runs_programs()).then_some("")
}
