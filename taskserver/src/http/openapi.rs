//! The status port's description of itself. Its schemas come from the types that are served.

use plimsoll_common::status::NodeStatus;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

pub(super) fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let status = generator.subschema_for::<NodeStatus>().to_value();
    let get = |id: &str, summary: &str, kind: &str, schema: Value| {
        let success = json!({"description": summary, "content": {kind: {"schema": schema}}});
        json!({"get": {"operationId": id, "summary": summary, "responses": {"200": success}}})
    };
    let text = || json!({"type": "string"});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Plimsoll status port",
            "description": "Read-only resource figures of one task server.",
            "version": env!("CARGO_PKG_VERSION"),
        },
        "paths": {
            "/v1/status": get("status", "Cores, pools and tasks", "application/json", status),
            "/metrics": get("metrics", "The same figures for Prometheus", "text/plain", text()),
            "/healthz": get("health", "Answers while the process lives", "text/plain", text()),
            "/openapi.json":
                get("openapi", "This document", "application/json", json!({"type": "object"})),
            "/": get("page", "A live page", "text/html", text()),
        },
        "components": {"schemas": generator.take_definitions(true)},
    })
}
