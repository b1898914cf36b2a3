//! The status port's description of itself. Its schemas come from the types that are served.

use plimsoll_common::progress::JobStatus;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Status, routes::History};

pub(super) fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let status = generator.subschema_for::<Status>().to_value();
    let history = generator.subschema_for::<History>().to_value();
    let jobs = generator.subschema_for::<Vec<JobStatus>>().to_value();
    let get = |id: &str, summary: &str, kind: &str, schema: Value| {
        let success = json!({"description": summary, "content": {kind: {"schema": schema}}});
        json!({"get": {"operationId": id, "summary": summary, "responses": {"200": success}}})
    };
    let text = || json!({"type": "string"});
    let parameter = |name: &str, kind: &str, meaning: &str| json!({"name": name, "in": "query", "description": meaning, "schema": {"type": kind}});
    let node = parameter("node", "string", "On a port for several nodes, the address of one");
    let since = parameter("since_ms", "integer", "Only the samples that end after this time");
    let span = parameter("span", "integer", "The seconds that the charts show");
    let with = |mut path: Value, parameters: &[&Value]| {
        path["get"]["parameters"] = json!(parameters);
        path["get"]["responses"]["400"] = json!({"description": "A parameter is no number"});
        path["get"]["responses"]["404"] = json!({"description": "There is no such node"});
        path
    };
    let status = get("status", "Cores, pools and tasks", "application/json", status);
    let history =
        get("history", "The last hour of pools, marks and busy cores", "application/json", history);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Plimsoll status port",
            "description": "Read-only figures of one task server, or of several together.",
            "version": env!("CARGO_PKG_VERSION"),
        },
        "paths": {
            "/v1/status": with(status, &[&node]),
            "/v1/history": with(history, &[&node, &since]),
            "/v1/jobs": get("jobs", "Running and recent jobs, newest first", "application/json", jobs),
            "/metrics": get("metrics", "The status for Prometheus", "text/plain", text()),
            "/healthz": get("health", "Answers while the process lives", "text/plain", text()),
            "/openapi.json":
                get("openapi", "This document", "application/json", json!({"type": "object"})),
            "/": with(get("page", "A live page", "text/html", text()), &[&node, &span]),
        },
        "components": {"schemas": generator.take_definitions(true)},
    })
}
