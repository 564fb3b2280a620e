//! `/openapi.json`.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::table::{Access, METHODS, Schemas};

pub fn openapi() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let json_body = |schema: Value| json!({ "application/json": { "schema": schema } });
    let mut paths = Map::new();
    for method in METHODS {
        let Schemas { params, result } = (method.schemas)(&mut generator);
        let token = if method.access == Access::Write {
            "the write token"
        } else {
            "the read token or the write token"
        };
        let operation = json!({
            "operationId": method.name,
            "summary": method.summary,
            "description": format!("Needs {token}."),
            "requestBody": { "required": true, "content": json_body(params.into()) },
            "responses": {
                "200": { "description": "The result", "content": json_body(result.into()) },
                "default": { "description": "An error", "content": json_body(json!({ "$ref": "#/components/schemas/Error" })) },
            },
        });
        paths.insert(format!("/v1/{}", method.name), json!({ "post": operation }));
    }
    let mut schemas = generator.take_definitions(true);
    let text = json!({ "type": "string" });
    let error = json!({ "type": "object", "required": ["code", "message"], "properties": { "code": text, "message": text } });
    schemas.insert(
        "Error".into(),
        json!({ "type": "object", "required": ["error"], "properties": { "error": error } }),
    );
    json!({
        "openapi": "3.1.0",
        "info": { "title": "threadmend", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } } },
    })
}
